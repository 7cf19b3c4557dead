"""Per-run results equal the recorded ones. `cases.py` says how to record them again."""

import json

import numpy as np
import pytest

from tests.golden.cases import CASE_NAMES, RESULTS_FILE, compute_results

# Signal levels pass through exp, log10 and sin, whose last bit depends on the CPU and the C
# library. One different choice or reward changes a total by far more than this.
SIGNAL_LEVEL_TOLERANCE = 1e-9


def assert_matches_recording(case_name):
    prefix = f"{case_name}/"
    expected = {
        key.removeprefix(prefix): values
        for key, values in json.loads(RESULTS_FILE.read_text()).items()
        if key.startswith(prefix)
    }
    actual = compute_results(case_name)
    assert actual.keys() == expected.keys()
    tolerance = 0 if "scripted" in case_name else SIGNAL_LEVEL_TOLERANCE
    for key, values in expected.items():
        np.testing.assert_allclose(actual[key], values, tolerance, tolerance, err_msg=key)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_interpreted_results_match_recording(case_name):
    if case_name.startswith("gymnasium"):
        pytest.importorskip("gymnasium")
    assert_matches_recording(case_name)


@pytest.mark.parametrize("case_name", ["scripted-masks", "scripted-probes"])
def test_compiled_results_match_recording(case_name):
    assert_matches_recording(case_name)
