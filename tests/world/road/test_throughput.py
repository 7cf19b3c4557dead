"""Throughput is derived from the peak data rate, and is independent of reward penalties."""

import pytest

from tests.network.support import make_open_field, simulate_metrics
from tests.support import run_study
from v2x_sim import InputError
from v2x_sim.engine.oracles import Oracle
from v2x_sim.metrics.registry import get_metric_spec

PEAK_RATE_MBPS = 612.87
LOSSLESS = make_open_field([0], [(0, 20)], radio={"power_dbm": 80}, duration_s=0.02)


@pytest.mark.parametrize("plays", [1, 4])
def test_plays_share_the_peak_rate(plays):
    actual = simulate_metrics(LOSSLESS | {"plays": plays}, Oracle())
    assert actual["reward_per_slot"] == plays
    assert actual["throughput_mbps"] == pytest.approx(PEAK_RATE_MBPS, abs=0.01)


def test_switch_cost_lowers_reward_and_not_throughput():
    actual = simulate_metrics(LOSSLESS | {"switch_cost": 50})
    assert actual["reward_per_slot"] < 0
    assert actual["throughput_mbps"] == pytest.approx(PEAK_RATE_MBPS, abs=0.01)


def test_throughput_interval_is_bounded_by_the_peak_rate(interpreted):
    results = run_study(LOSSLESS | {"plays": 4, "switch_cost": 2}, {"name": "oracle"}, runs=1)
    bounds = get_metric_spec("throughput_mbps").get_bounds(results.scenario_metadata[0])
    assert bounds == pytest.approx((0, PEAK_RATE_MBPS), abs=0.01)


def test_probes_that_take_the_whole_slot_are_rejected():
    with pytest.raises(InputError, match=r"probes \(2\) × probe_cost \(0.5\) must be < 1"):
        simulate_metrics(LOSSLESS | {"probes": 2, "probe_cost": 0.5})
