"""Study files: sweeps, overrides, labels, and the error messages for invalid files."""

import numpy as np
import pandas as pd
import pytest

import v2x_sim
from tests.support import make_arms_scenario, run_study
from v2x_sim import InputError, Study, scenarios
from v2x_sim.policies import GLR, UCB, Discounted
from v2x_sim.study.spec.plan import make_plan
from v2x_sim.world.synthetic.scenario import SyntheticScenario

pytestmark = pytest.mark.usefixtures("interpreted")

STUDY = """\
runs = 2

[scenario]
kind = "arms"
slots = 20
means = [0.2, 0.8]

[[scenario.shift]]
after = 5
means = [0.9, 0.1]

[[policy]]
name = "ucb"
c = 0.5
"""


def write_study_file(tmp_path, text):
    (path := tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    return path


def test_parameter_lists_and_sweeps_form_a_cartesian_product():
    detectors = {"name": "glr", "delta": [0.1, 0.2]}
    results = run_study(
        make_arms_scenario([0.2, 0.8], 5),
        {"name": "ucb", "c": np.array([0.25, 1])},
        {"name": "thompson", "detector": detectors},
        sweep={"scenario.slots": [5, 10]},
    )
    summary = pd.read_csv(results.folder / "summary.csv")
    assert list(summary[:0])[:6] == [
        "label",
        "policy",
        "c",
        "scenario.slots",
        "detector.delta",
        "runs",
    ]
    assert summary.c.fillna(0).tolist() == [0.25, 1, 0, 0] * 2
    assert (summary.pulls_1 + summary.pulls_2).tolist() == [5] * 4 + [10] * 4
    assert results.summary.title[6] == "thompson (detector.delta=0.1, slots=10)"
    assert results.runs.groupby("cell").regret.mean().tolist() == pytest.approx(summary.regret)


def test_standard_error_is_computed_over_runs():
    results = run_study(make_arms_scenario([0.2, 0.8], 30), UCB(), runs=5)
    regret, row = results.runs.regret, results.summary.iloc[0]
    assert row.regret_se == pytest.approx(regret.sem())
    assert np.isnan(
        run_study(make_arms_scenario([0.2, 0.8], 30), UCB(), runs=1).summary.regret_se[0]
    )


def test_default_labels_are_unique():
    policies = UCB(), UCB(memory=Discounted(0.9)), UCB(detector=GLR()), UCB(), {"name": "random"}
    labels = [
        configuration.label
        for configuration in make_plan(
            Study(scenario=make_arms_scenario([1], 1), policy=policies)
        ).configurations
    ]
    assert labels == ["ucb", "ucb discount=0.9", "ucb detector=glr", "ucb #2", "random"]


def test_studies_from_objects_and_files_have_equal_results(tmp_path):
    scenario = SyntheticScenario(
        slots=20, means=[0.2, 0.8], shift=[{"after": 5, "means": [0.9, 0.1]}]
    )
    from_objects = v2x_sim.run(Study(scenario=scenario, policy=[UCB(c=0.5)], runs=2))
    from_file = v2x_sim.run(write_study_file(tmp_path, "\ufeff" + STUDY.replace("\n", "\r\n")))
    from_resolved_study = v2x_sim.run(from_objects.folder / "resolved.toml")
    assert from_objects.runs.equals(from_file.runs)
    assert from_objects.runs.equals(from_resolved_study.runs)


def test_overrides_replace_values_and_end_their_sweeps(tmp_path):
    text = STUDY + '[[policy]]\nname = "random"\n[sweep]\nscenario.slots = [20, 30]'
    settings = {"scenario.slots": 8, "scenario.shift.1.after": 2, "policy.c": [1, 2], "seed": 3}
    plan = make_plan(Study.from_source(write_study_file(tmp_path, text)).with_settings(settings))
    assert [repr(configuration.policy) for configuration in plan.configurations] == [
        "UCB(c=1.0)",
        "UCB(c=2.0)",
        "Random()",
    ]
    (sweep_point,) = plan.sweep_points
    assert (sweep_point.engine_config.slots, sweep_point.change_points[0, 0], sweep_point.seed) == (
        8,
        2,
        3,
    )


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("runs", "rnus", "unknown key rnus; did you mean 'runs'"),
        ("slots", "slot", "unknown key scenario.slot; did you mean 'slots'"),
        ("after", "afer", "unknown key scenario.shift.1.afer; did you mean 'after'"),
        ("c = 0.5", "discont = 0.5", "policy 'ucb': unknown key discont; did you mean 'discount'"),
        ('"ucb"', '"ubc"', "policy 1: unknown policy 'ubc'; did you mean 'ucb'"),
        ('"arms"', '"arm"', "scenario.kind is 'arm'; did you mean 'arms'"),
        ("0.8]", "1.2]", "means holds 1.2 .value 2.; a probability lies between 0 and 1"),
        ("0.8]", "nan]", "scenario.means.2 is nan, but must be a finite number"),
        ("0.8]", "true]", "scenario.means.2 is true, but must be a number"),
        ("[0.9, 0.1]", "[0.9]", "shift.1.means has 1 values; give one for each of 2 arms"),
        ("after = 5", "after = 20", "the run ends after 20 slots"),
        ("runs = 2", "runs = 0", "runs is 0, but must be greater than or equal to 1"),
        ("c = 0.5", "c = -1", "c is -1, but must be greater than or equal to 0"),
        ("c = 0.5", "c = []", "c needs a list of at least one value"),
        ("c = 0.5", "c = { from = 0.1, to = 2 }", "c is a range, for `v2x-sim tune`"),
        ("c = 0.5", "detector = { name = 'glr', dlta = 1 }", "unknown key detector.dlta; did you"),
        ("[[policy]]", "[policy]", "double brackets"),
        ("slots = 20", "slots = ", "line 5"),
        ('"ucb"', '"absent.py:Mine"', "absent.py does not exist"),
        ("runs = 2", "[sweep]\nslots = [1]", "sweep key 'slots' must be"),
        ("runs = 2", f"[sweep]\nseed = {[*range(999)]}\nscenario.delay = {[*range(999)]}", "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_study_error_names_the_file_and_the_key(tmp_path, old_text, new_text, message):
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        v2x_sim.run(
            write_study_file(tmp_path, STUDY.replace(old_text, new_text, 1)), tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in scenarios.list_builtin_studies()
        if "deepsense:" not in scenarios.read_study_text(name)
    ],
)
def test_builtin_study_has_a_description_and_a_valid_plan(name):
    assert scenarios.read_study_description(name).endswith((".", "?"))
    assert make_plan(Study.from_source(name)).configurations


def test_override_that_a_sweep_would_overwrite_is_rejected(tmp_path):
    study = Study.from_source(write_study_file(tmp_path, STUDY + '[sweep]\n"policy.c" = [1, 2]'))
    with pytest.raises(InputError, match=r"sweep of policy\.c overwrites policy\.ucb\.c"):
        study.with_settings({"policy.ucb.c": 9})


def test_default_labels_omit_swept_parameters():
    policies = {"name": "ucb", "c": 0.5}, {"name": "ucb", "c": 0.5, "window": 20}
    plan = make_plan(
        Study(scenario=make_arms_scenario([1], 1), policy=policies, sweep={"policy.c": [2]})
    )
    assert [configuration.title for configuration in plan.configurations] == [
        "ucb (policy.c=2)",
        "ucb window=20 (policy.c=2)",
    ]
