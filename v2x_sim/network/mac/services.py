"""The service requirements of TS 22.186 clauses 5.2 to 5.5, taken from secondary sources.

Where a clause gives a range of sizes, the largest is used. Where it gives only a bit rate, packets
of 2,000 bytes are assumed. Several requirements are for links between vehicles, whereas the
simulated network sends every packet on the downlink.
"""

from typing import NamedTuple

_ASSUMED_SIZE_BYTES = 2000


class ServiceRequirement(NamedTuple):
    """The packet load of one vehicle, and its latency and reliability targets."""

    deadline_ms: float
    reliability: float | None
    """The target packet reception ratio, or None if the standard states none."""
    size_bytes: int
    rate_hz: float
    description: str
    """The use case and the link that the standard states the requirement for."""


def _make_from_bit_rate(
    deadline_ms: float, reliability: float | None, rate_mbps: float, description: str
) -> ServiceRequirement:
    rate_hz = rate_mbps * 1e6 / (8 * _ASSUMED_SIZE_BYTES)
    return ServiceRequirement(deadline_ms, reliability, _ASSUMED_SIZE_BYTES, rate_hz, description)


_PLATOON_V2V = "platooning between vehicles (V2V) at the {} degree of automation"
_PLATOON_V2I = "information sharing between a platoon and an RSU at a {} degree of automation"

SERVICES = {
    "platooning-low": ServiceRequirement(25, 0.9, 400, 30, _PLATOON_V2V.format("lowest")),
    "platooning-high": ServiceRequirement(10, 0.9999, 1200, 30, _PLATOON_V2V.format("highest")),
    "platoon-unit-low": ServiceRequirement(20, None, 6000, 50, _PLATOON_V2I.format("lower")),
    "platoon-unit-high": _make_from_bit_rate(20, None, 50, _PLATOON_V2I.format("higher")),
    "collision-avoidance": ServiceRequirement(
        10, 0.9999, 2000, 100, "cooperative collision avoidance between vehicles (V2V)"
    ),
    "emergency-trajectory": _make_from_bit_rate(
        3, 0.99999, 30, "emergency trajectory alignment between vehicles (V2V)"
    ),
    "sensor-sharing": _make_from_bit_rate(
        3, 0.99999, 50, "sensor sharing between vehicles (V2V) at a higher degree of automation"
    ),
    "sensor-sharing-high": _make_from_bit_rate(
        10, 0.9999, 1000, "sensor sharing between vehicles (V2V) before an imminent collision"
    ),
    "remote-driving": _make_from_bit_rate(5, 0.99999, 1, "the downlink of remote driving"),
}
