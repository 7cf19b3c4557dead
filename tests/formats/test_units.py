import numpy as np
import pytest

from v2x_sim.errors import InputError
from v2x_sim.formats.units import convert_levels


def convert_values(values, unit, names=("b1", "b2")):
    values = np.array(values, float)
    return convert_levels(
        values, np.isfinite(values), unit, names, lambda *indices: "file"
    ).tolist()


@pytest.mark.parametrize(
    ("values", "unit", "message"),
    [
        ([[0.02, 0.4]] * 5, "db", 'all levels lie from 0 to 1.*unit = "linear"'),
        ([[0.02, 0.4]] * 9 + [[1.7, 0]], "db", '94 % of the levels.*unit = "linear"'),
        ([[3, 450], [80, 12]], "db", '450 is not a level in dB; try unit = "linear"'),
        ([[-70, -80], [-71, -79]], "linear", '-70 is not a linear power; try unit = "db"'),
        ([[12, 3], [9, -1]], "linear", '-1 is not a linear power; try unit = "db"'),
        ([[0.5, 1.2]], "probability", "1.2 is not a probability"),
    ],
)
def test_values_that_contradict_the_unit_are_rejected(values, unit, message):
    with pytest.raises(InputError, match=message):
        convert_values(values, unit)


@pytest.mark.parametrize(
    ("names", "unit", "expected_unit"),
    [(("snr1_db", "snr2 (dB)"), "linear", "db"), (("p1_mW", "p2 [W]"), "db", "linear")],
)
def test_headers_that_contradict_the_unit_are_rejected(names, unit, expected_unit):
    with pytest.raises(InputError, match=f'header contradicts.*set unit = "{expected_unit}"'):
        convert_values([[12, 3]], unit, names)


@pytest.mark.parametrize(
    "values", [[[0, 0]] * 20 + [[0, 14]], [[-0.5, 0.5]] * 9, [[0, 0]] * 9, [[0.1, 0.6]] * 4]
)
def test_levels_near_zero_db_are_accepted(values):
    assert convert_values(values, "db") == values


def test_linear_power_is_converted_to_db():
    assert convert_values([[100, 0.1]], "linear") == [[20, -10]]
