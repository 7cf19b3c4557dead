"""Gaps in the step column of a trace that has no timestamps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.world.trace import TraceScenario


def format_trace(*passes):
    rows = [f"{index},{step},-70,-75\n" for index, steps in enumerate(passes) for step in steps]
    return "pass,step,b1,b2\n" + "".join(rows)


@pytest.mark.parametrize("steps", [(1, 2, 5), (10, 20, 50), (0.1, 0.2, 0.5)])
@pytest.mark.parametrize("options", [{}, {"slot_ms": 10.0}])
def test_step_gap_lasts_several_sample_periods(write_file, steps, options):
    path = write_file(format_trace(steps, steps[:2]))
    world = TraceScenario(file=path, unit="db", sample_period_ms=100, **options).build()
    assert_allclose(np.diff(world.table.times_s[:3]), [0.1, 0.3])
    assert (world.slots, world.task.slot_ms) == (40 + 10, 10)


def test_irregular_steps_are_rejected_with_a_sample_period(write_file):
    scenario = {
        "file": write_file(format_trace((0, 3, 7, 10))),
        "unit": "db",
        "sample_period_ms": 100,
    }
    with pytest.raises(InputError, match=r"line 4: the step increases by 4.*ignore_columns"):
        TraceScenario(**scenario).build()
    assert TraceScenario(**scenario, ignore_columns=["step"]).build().slots == 30


def test_step_gap_is_reported_without_a_sample_period(write_file):
    world = TraceScenario(file=write_file(format_trace((1, 2, 5))), unit="db").build()
    assert (world.slots, world.task.slot_ms) == (20, None)
    assert "step increases by 1 to 3" in world.table.notes[-1]


def test_missing_value_is_interpolated_over_the_step(write_file):
    table = read_beams(write_file("step,b1,b2\n1,10,5\n2,,5\n5,18,5\n"))
    assert table.values[:, 0].tolist() == [10, 12, 18]
