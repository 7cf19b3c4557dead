"""A trace's clock comes from its timestamps, from `sample_period_ms`, or from DeepSense 6G."""

import numpy as np
import pytest

from tests.support import run_study
from v2x_sim import InputError
from v2x_sim.study.export import export
from v2x_sim.world.exported import ExportedScenario
from v2x_sim.world.trace import TraceScenario

TRACE = {"kind": "trace", "unit": "db", "values": [[9, -9], [5, -5], [-5, 5], [-9, 9]]}


@pytest.mark.parametrize(
    ("keys", "expected_slot_ms", "expected_slot_count"),
    [
        ({}, None, 30),
        ({"sample_period_ms": 100}, 10, 30),
        ({"sample_period_ms": 100, "slots_per_sample": 100}, 1, 300),
        ({"sample_period_ms": 110, "slot_ms": 2}, 2, 165),
        ({"sample_period_ms": 100, "passes": [1, 1, 2, 2]}, 10, 20),
        ({"times_s": [7, 7.19, 7.4, 7.6]}, 20, 30),
        ({"times_s": [0, 0.1, 60, 60.1], "passes": [1, 1, 2, 2]}, 10, 20),
        ({"times_s": [0, 0.1, 0.2, 5]}, None, 30),
        ({"times_s": [0, 0.1, 0.2, 5], "slot_ms": 10}, 10, 500),
    ],
)
def test_slot_duration_follows_the_clock(keys, expected_slot_ms, expected_slot_count):
    world = TraceScenario(**TRACE, **keys).build()
    assert (world.task.slot_ms, world.slots) == (expected_slot_ms, expected_slot_count)


def test_sample_period_is_rejected_beside_timestamps():
    with pytest.raises(InputError, match="sample_period_ms is 100, but the trace has its own"):
        TraceScenario(**TRACE, times_s=[0, 1, 2, 3], sample_period_ms=100).build()


@pytest.mark.parametrize(
    ("scenario_number", "keys", "expected_slot_ms"),
    [(1, {}, 10), (3, {}, 100 / 6.04), (3, {"sample_period_ms": 100}, 10), (31, {}, None)],
)
def test_deepsense_arrays_have_their_own_period(scenario_number, keys, expected_slot_ms, tmp_path):
    file = tmp_path / f"scenario{scenario_number}_unit1_pwr_60ghz_1-2.npy"
    np.save(file, [[0.1, 0.5], [0.4, 0.2]])
    np.save(tmp_path / f"scenario{scenario_number}_seq_index_1-2.npy", [1, 1])
    world = TraceScenario(file=file, unit="linear", **keys).build()
    assert world.task.slot_ms == pytest.approx(expected_slot_ms)


@pytest.mark.usefixtures("interpreted")
def test_export_keeps_the_clock(tmp_path):
    trace, file = TRACE | {"sample_period_ms": 130}, tmp_path / "links.parquet"
    export({"scenario": trace}, file)
    assert ExportedScenario(file=file).build().task.slot_ms == 13
    expected, actual = (
        run_study(scenario, {"name": "sweep"}, runs=1).summary.regret[0]
        for scenario in (trace, {"kind": "exported", "file": str(file)})
    )
    assert actual == expected
