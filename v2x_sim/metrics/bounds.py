"""The range of a metric's expected value in a scenario. Confidence intervals are clipped to it."""

import math

from v2x_sim.core.scenario_metadata import ScenarioMetadata
from v2x_sim.metrics.intervals import UNBOUNDED, Bounds

NON_NEGATIVE: Bounds = 0, math.inf
FRACTION: Bounds = 0, 1


def get_duration_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a duration in slots, which cannot exceed the length of a run."""
    return 0, metadata.slot_count


def get_decision_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a run's number of decisions. That of vehicles has no upper bound."""
    return 0, math.inf if metadata.has_vehicles else metadata.slot_count


def get_play_count_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a run's number of plays."""
    return _sum_over_run((0, metadata.parameters["plays"]), metadata)


def get_play_reward_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of the reward of one play, before switching costs."""
    return FRACTION if metadata.has_bounded_rewards else UNBOUNDED


def get_slot_reward_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of the reward of one decision, net of switching costs."""
    minimum, maximum = get_play_reward_bounds(metadata)
    play_count = metadata.parameters["plays"]
    return play_count * (minimum - metadata.parameters["switch_cost"]), play_count * maximum


def get_total_reward_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a run's total reward, net of switching costs."""
    return _sum_over_run(get_slot_reward_bounds(metadata), metadata)


def get_slot_regret_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of the regret of one decision."""
    minimum, maximum = get_play_reward_bounds(metadata)
    max_regret = maximum - minimum
    # The airtime of probes adds to the regret, which can then exceed the gap.
    if metadata.max_gap is not None and not metadata.parameters["probes"]:
        max_regret = min(metadata.max_gap, max_regret)
    return 0, metadata.parameters["plays"] * max_regret


def get_total_regret_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a run's cumulative regret."""
    return _sum_over_run(get_slot_regret_bounds(metadata), metadata)


def get_throughput_bounds(metadata: ScenarioMetadata) -> Bounds:
    """Return the range of a vehicle's throughput in Mb/s."""
    return 0, metadata.peak_rate_mbps or math.inf


def _sum_over_run(decision_bounds: Bounds, metadata: ScenarioMetadata) -> Bounds:
    """Scale by the maximum number of decisions. A bound of 0 stays 0 if that is infinite."""
    _, max_decision_count = get_decision_bounds(metadata)
    minimum, maximum = (bound and bound * max_decision_count for bound in decision_bounds)
    return minimum, maximum
