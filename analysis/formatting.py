"""Formats numbers, estimates, lists and settings as text."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from v2x_sim.analysis.statistics import Estimate
from v2x_sim.core.labels import Label, Labels

Item = TypeVar("Item")

MISSING = "–"
_STANDARD_SPELLINGS = {
    **{"a3": "A3", "ack": "ACK/NACK", "csi-rs": "CSI-RS", "ssb": "SSB", "unit": "RSU", "db": "dB"},
    **{"tr37885": "TR 37.885", "tr38901": "TR 38.901", "umi": "UMi"},
    **{"bernoulli": "Bernoulli", "gaussian": "Gaussian", "poisson": "Poisson"},
    **{"glr": "GLR", "cusum": "CUSUM", "page-hinkley": "Page-Hinkley"},
}
"""By the value of a study key."""


def format_with_range(estimate: Estimate, decimal_count: int | None = None) -> str:
    """Format as "36.9 [36.5, 37.2]". An unknown or zero-width confidence interval is omitted."""
    if decimal_count is None:
        decimal_count = _get_decimal_count(estimate)
    value, low, high = (format_number(number, decimal_count) for number in estimate)
    return value if math.isnan(estimate.low) or low == high else f"{value} [{low}, {high}]"


def format_column(estimates: Sequence[Estimate]) -> list[str]:
    """Format the estimates of a table's column, all with the decimals of the most precise."""
    counts = [count for count in map(_get_decimal_count, estimates) if count is not None]
    magnitudes = [abs(value) for value, *_ in estimates if 0 < abs(value) < math.inf]
    if not counts and not all(magnitude.is_integer() for magnitude in magnitudes):
        counts = [max(0, 3 - math.floor(math.log10(max(magnitudes))))]
    # A value without an interval must not be rounded to 0.
    exact_values = (abs(item.value) for item in estimates if _get_decimal_count(item) is None)
    counts += [-math.floor(math.log10(value)) for value in exact_values if 1e-9 < value < 1]
    return [format_with_range(estimate, max(counts, default=0)) for estimate in estimates]


def format_number(value: float, decimal_count: int | None = None) -> str:
    """Format with `decimal_count` decimals, or by default at least four significant digits."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if decimal_count is None and abs(value) < 1000:
        return f"{value:z.4g}"
    return f"{value:z,.{decimal_count or 0}f}"


def _get_decimal_count(estimate: Estimate) -> int | None:
    """Return the decimals that show two digits of the interval's half-width, if it has one."""
    margin = (estimate.high - estimate.low) / 2
    if not 1e-9 * abs(estimate.value) < margin < math.inf:
        return None
    return max(0, 1 - math.floor(math.log10(margin)))


def pluralize_noun(noun: str) -> str:
    """Return the regular English plural of `noun`."""
    return f"{noun}es" if noun.endswith("s") else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Format as "1 run" or "1,000 runs"."""
    return f"{count:,} {noun if count == 1 else pluralize_noun(noun)}"


def format_list(
    items: Sequence[Item], max_count: int = 4, format_item: Callable[[Item], str] = str
) -> str:
    """Format as "a, b and c", or with more than `max_count` items as "a, b and 7 others".

    `format_item` is called only for the items that are shown.
    """
    shown_count = len(items) if len(items) <= max_count else max_count - 1
    texts = list(map(format_item, items[:shown_count]))
    if shown_count < len(items):
        texts.append(f"{len(items) - shown_count:,} others")
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def quote_label(label: str) -> str:
    """Enclose `label` in typographic quotation marks."""
    return f"“{label}”"


def format_swept_value(value: Any) -> str:
    """Format a swept value. Integers lose the ".0" that they gain in a column with NaN."""
    if isinstance(value, str):
        return _STANDARD_SPELLINGS.get(value, value)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def format_quantity(value: Any, label: Label) -> str:
    """Format a swept value, with the unit of `label` unless it is a name."""
    text = format_swept_value(value)
    return text if re.search("[a-df-z]", text, re.IGNORECASE) else label.append_unit(text)


def format_settings(values: dict[str, Any], labels: Labels) -> str:
    """Format as "c = 0.5, speed = 30 km/h". Keys whose value is None or NaN are omitted."""
    return ", ".join(
        f"{(label := labels.get_label(key)).short_name} = {format_quantity(value, label)}"
        for key, value in values.items()
        if value is not None and value == value
    )


def format_title(label: str, values: dict[str, Any], labels: Labels) -> str:
    """Format as "ucb (c = 0.5)", or as `label` alone if no setting applies."""
    return f"{label} ({text})" if (text := format_settings(values, labels)) else label
