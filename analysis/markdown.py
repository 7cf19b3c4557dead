"""Markdown formatting of tables and user-supplied labels."""

import re

import pandas as pd


def format_table(frame: pd.DataFrame) -> str:
    """Format `frame` as a pipe table, without its index. Values are not escaped."""
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.astype(str).to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def escape_text(label: str) -> str:
    """Collapse the whitespace of `label`, and escape its Markdown and HTML syntax."""
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(label.split()))
