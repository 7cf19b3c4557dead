"""Tests of `tune` and its train/test split, mostly interpreted on tiny studies."""

import shutil

import numpy as np
import pandas as pd
import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, make_arms_scenario, run_cli
from v2x_sim import InputError
from v2x_sim.analysis.report.conclusion import draw_conclusion
from v2x_sim.analysis.report.methods import make_methods_text
from v2x_sim.analysis.standings import Standings
from v2x_sim.analysis.tuning import rounds, tune
from v2x_sim.analysis.tuning_record import read_tuning_records
from v2x_sim.study.export import export

TINY_SCENARIO = make_arms_scenario([0.2, 0.8], 12)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make_range(low, high, **extra_keys):
    return {"from": low, "to": high, **extra_keys}


def tune_policies(*policies, scenario=TINY_SCENARIO, budget=8, options=None, **keys):
    study = {"runs": 1, "scenario": scenario, "policy": policies, **keys}
    return tune(study, budget=budget, workers=1, **options or {})


def make_trace_scenario(passes, **extra_keys):
    values = np.tile([[0.1, 0.9], [0.8, 0.3]], (len(passes), 1))
    keys = {"values": values, "passes": np.repeat(passes, 2), "slots_per_sample": 3}
    return {"kind": "trace", "unit": "probability", **keys, **extra_keys}


@pytest.fixture
def round_results(monkeypatch, interpreted):
    """The results of every study that tuning runs."""
    recorded_results = []

    def run_and_record(*arguments, **options):
        recorded_results.append(v2x_sim.run(*arguments, **options))
        return recorded_results[-1]

    monkeypatch.setattr(rounds, "run", run_and_record)
    return recorded_results


def test_tuned_ucb_matches_the_best_of_a_fine_grid():
    result = tune_policies({"name": "ucb"}, scenario=SHIFT_LARGE, runs=5000, budget=32)
    grid = {"name": "ucb", "label": "grid", "c": np.arange(0.2, 0.7, 0.025)}
    study = result.study.with_settings({"policy": [*result.study.document["policy"], grid]})
    tuned_regret, *grid_regrets = v2x_sim.run(study, workers=1).summary["regret"]
    assert tuned_regret < 1.03 * min(grid_regrets)
    assert result.edges == {"ucb": []}


def test_policies_share_one_study_per_round(round_results):
    result = tune_policies({"name": "moss"}, {"name": "ucb"}, {"name": "random"}, budget=12)
    searched = result.trials.query("stage == 'search'")
    assert searched.groupby("label")["round"].nunique().to_dict() == {"moss": 3, "ucb": 3}
    assert searched.groupby(["label", "round"]).size().max() == 4 + 1  # with the best so far
    assert [len(results.summary) for results in round_results] == list(
        result.trials.groupby("round").size()
    )
    assert result.study.document["policy"][2] == {"label": "random", "name": "random"}
    assert "no range to search: random" in result.notes[-1]


def test_finalists_get_more_runs_on_fresh_seeds(round_results):
    trials = tune_policies({"name": "ucb", "c": make_range(8, 9)}, runs=3).trials
    by_round = trials.drop_duplicates("round")
    assert by_round[["stage", "runs"]].to_numpy().tolist() == [
        *[["search", 3]] * 2,
        ["finalists", 6],
        ["runoff", 12],
    ]
    assert by_round["seed"].is_unique


def test_tuned_study_reproduces_the_best_trial(round_results):
    result = tune_policies({"name": "ucb", "c": make_range(0, 9)}, runs=3)
    (best,) = result.trials.query("best").to_dict("records")
    last_round = result.trials.query("round == round.max()")
    assert best["regret_per_slot"] == last_round["regret_per_slot"].min()
    summary = v2x_sim.run(result.study, settings={"seed": best["seed"]}, runs=best["runs"]).summary
    assert summary["regret_per_slot"].item() == best["regret_per_slot"]


def test_explicit_values_and_ranges_override_declared_ranges(round_results):
    result = tune_policies(
        {"name": "ucb", "c": 0.7, "window": make_range(2, 50, log=True)},
        {"name": "ucb", "c": make_range(5, 6)},
    )
    windowed, standard = result.study.document["policy"]
    assert windowed["c"] == 0.7
    assert type(windowed["window"]) is int
    assert result.trials.query("label == 'ucb'")["policy.c"].between(5, 6).all()
    assert 5 <= standard["c"] <= 6


def test_defaults_are_a_candidate_and_a_finalist(round_results):
    trials = tune_policies({"name": "moss"}).trials
    assert {"search", "finalists"} <= set(trials[trials["policy.c"].isna()]["stage"])
    assert round_results[0].manifest["policies"][0] == "MOSS()"


def test_swept_policy_values_are_tuned_separately(round_results):
    policies = {"name": "ucb", "window": [3, 6]}, {"name": "epsilon-greedy"}, {"name": "exp3"}
    sweep = {"policy.initial": [0.0, 1.0], "scenario.slots": [8, 12]}
    result = tune_policies(*policies, sweep=sweep)
    tables = result.study.document["policy"]
    assert [table.get("window") for table in tables] == [3, 6, None, None, None]
    assert [table.get("initial") for table in tables] == [None, None, 0, 1, None]
    assert result.study.document["sweep"] == {"scenario.slots": [8, 12]}
    mean_over_points = (
        round_results[0].summary.groupby("label", sort=False)["regret_per_slot"].mean()
    )
    assert list(result.trials.query("round == 1")["regret_per_slot"]) == pytest.approx(
        mean_over_points
    )


def test_policies_with_equal_names_keep_separate_results(round_results):
    result = tune_policies(
        {"name": "ucb", "c": make_range(1, 2)}, {"name": "ucb", "c": make_range(3, 4)}
    )
    first, second = result.values.values()
    assert first["c"] <= 2 < second["c"]


def test_invalid_declared_range_is_dropped_with_a_note(round_results):
    result = tune_policies({"name": "epsilon-greedy", "decay": 1})
    assert result.trials.empty
    assert "epsilon is not tuned, because decay=1 sets ε" in result.notes[1]


def test_edge_is_reported_unless_it_is_the_parameter_limit(round_results):
    policies = [{"name": "epsilon-greedy", "epsilon": make_range(low, 1)} for low in (0.5, 0)]
    policies = [table | {"initial": 1, "label": str(index)} for index, table in enumerate(policies)]
    result = tune_policies(*policies, scenario=make_arms_scenario([0, 1], 100), budget=16, runs=2)
    assert result.edges == {"0": ["epsilon"], "1": []}
    assert "a value below 0.5 may be better" in result.notes[-1]


@pytest.fixture
def tune_parameter(tmp_path):
    """Tune `x`, declared by a `param` call, of a policy whose regret is given by an expression."""

    def tune_x(declaration, error_expression, **options):
        (file := tmp_path / "mine.py").write_text(
            "from math import log10\n"
            "from v2x_sim.policies import Policy, param\n\n"
            "class Mine(Policy):\n"
            f"    x: {declaration}\n\n"
            "    def start(self, task):\n        self.count = 0\n\n"
            "    def pick(self):\n"
            "        x = self.x\n        self.count += 1\n"
            f"        return int(self.count > {error_expression})\n"
        )
        policy = {"name": f"{file}:Mine", "label": "mine"}
        return tune_policies(
            policy, scenario=make_arms_scenario([0, 1], 400), **{"budget": 32} | options
        )

    return tune_x


@pytest.mark.parametrize(
    ("declaration", "error_expression", "expected"),
    [
        ('float = param(0.5, "", gt=0, tune=(0.1, 1))', "30 * abs(log10(x / 30))", 30),
        ('float = param(0.5, "", gt=0, tune=(0.1, 1))', "30 * abs(log10(x / 0.02))", 0.02),
        ('float = param(0.5, "", tune=(0, 1))', "60 * abs(x + 3)", -3),
        ('int = param(2, "", ge=1, tune=(1, 4))', "2 * abs(x - 15)", 15),
        ('float = param(0.2, "", le=0.9, tune=(0.1, 0.5))', "100 * (0.9 - x)", 0.9),
    ],
)
def test_declared_range_is_widened_to_the_optimum(
    tune_parameter, declaration, error_expression, expected
):
    result = tune_parameter(declaration, error_expression)
    assert result.values["mine"]["x"] == pytest.approx(expected, rel=0.15)
    assert result.edges == {"mine": []}
    assert "The range of x was widened" in result.notes[1]


def test_widening_is_bounded_and_reports_the_remaining_edge(tune_parameter):
    result = tune_parameter('float = param(0.3, "", tune=(0.1, 1))', "330 - 50 * log10(x)")
    assert result.trials.query("stage == 'search'")["round"].nunique() == 8 + 4
    assert result.edges == {"mine": ["x"]}
    assert "half as many candidates again" in result.study.document["tuned"].popitem()[1]


@pytest.mark.usefixtures("interpreted")  # a compiled log10 raises no domain error
def test_candidate_that_fails_outside_the_declared_range_is_skipped(tune_parameter):
    result = tune_parameter('float = param(0.5, "", tune=(0.1, 0.9))', "50 * log10(11 - 10 * x)")
    assert 0.9 <= result.values["mine"]["x"] < 1.1
    assert result.trials["regret_per_slot"].isna().any()


@pytest.mark.usefixtures("interpreted")
def test_candidate_that_fails_inside_the_declared_range_raises(tune_parameter):
    with pytest.raises(v2x_sim.StudyFailed):
        tune_parameter('float = param(0.5, "", tune=(0.1, 9))', "log10(1 - x)")


@pytest.mark.usefixtures("interpreted")
def test_edge_of_an_explicit_range_appears_in_the_report(tmp_path):
    result = tune_policies(
        {"name": "ucb", "c": make_range(1.5, 3)},
        scenario=make_arms_scenario([0, 1], 200),
        budget=16,
    )
    assert result.trials["policy.c"].min() == 1.5
    result.write(file := tmp_path / "tuned.toml")
    standings = Standings(v2x_sim.run(file))
    for text in str(draw_conclusion(standings)), str(make_methods_text(standings)):
        assert "is on the edge of its search range, so a value below 1.5" in text
    assert not draw_conclusion(Standings(v2x_sim.run(file, settings={"policy.1.c": 1}))).details


def test_tuning_uses_no_evaluation_seed(round_results):
    result = tune_policies({"name": "ucb"}, sweep={"seed": [0, 1, 2]})
    assert not {
        point["seed"] for results in round_results for point in results.manifest["points"]
    } & {0, 1, 2}
    assert result.study.document["sweep"] == {"seed": [0, 1, 2]}


@pytest.mark.parametrize(
    ("use_passes", "training_passes", "test_passes"),
    [(None, "ac", "bd"), ("odd", "bd", "ac"), ("even", "ac", "bd"), (["b"], "acd", "b")],
)
def test_training_and_test_passes_are_disjoint(
    round_results, use_passes, training_passes, test_passes
):
    result = tune_policies(
        {"name": "ucb"}, scenario=make_trace_scenario(list("abcd"), use_passes=use_passes)
    )
    assert {"".join(results.passes["pass"].unique()) for results in round_results} == {
        training_passes
    }
    assert "".join(v2x_sim.run(result.study).passes["pass"]) == test_passes


def test_single_pass_is_tuned_with_a_warning(round_results):
    assert (
        "only the seeds differ"
        in tune_policies({"name": "ucb"}, scenario=make_trace_scenario(["a"])).notes[1]
    )


def test_recorded_mobility_is_tuned_with_a_warning(round_results, tmp_path):
    (file := tmp_path / "drive.csv").write_text("time,id,x,y\n0,a,0,0\n1,a,10,0\n")
    road = {"kind": "road", "duration_s": 0.004, "mobility": {"file": str(file)}}
    assert "biases the results" in tune_policies({"name": "random"}, scenario=road).notes[1]


@pytest.mark.usefixtures("interpreted")
def test_exported_trace_is_rejected(tmp_path):
    export({"scenario": make_trace_scenario(list("ab"))}, file := tmp_path / "links.parquet")
    with pytest.raises(InputError, match="the trace that it came from"):
        tune_policies({"name": "ucb"}, scenario={"kind": "exported", "file": str(file)})


def test_objective_is_reward_with_a_switching_cost(round_results):
    trials = tune_policies({"name": "ucb"}, scenario=TINY_SCENARIO | {"switch_cost": 0.5}).trials
    assert trials["reward_per_slot"].nunique() > 1
    last_round = trials.query("round == round.max()")
    assert trials.query("best")["reward_per_slot"].item() == last_round["reward_per_slot"].max()


@pytest.mark.usefixtures("interpreted")
def test_written_study_runs_from_another_directory_and_overwrites_nothing(tmp_path):
    (tmp_path / "drive.csv").write_text("pass,a,b\n1,0,1\n1,1,0\n2,0,1\n2,1,1\n")
    (tmp_path / "study.toml").write_text(
        'runs = 1\n[scenario]\nkind = "trace"\nfile = "drive.csv"\nunit = "probability"\n'
        '[[policy]]\nname = "ucb"\ndiscount = { from = 0.5, to = 0.99 }\n'
        '[[policy]]\nname = "random"\nlabel = "two\\nlines"\n'
    )
    result, path = tune(tmp_path / "study.toml", budget=8), tmp_path / "elsewhere" / "tuned.toml"
    result.write(path)
    pd.testing.assert_frame_equal(v2x_sim.run(path).summary, v2x_sim.run(result.study).summary)
    assert len(pd.read_csv(path.with_suffix(".csv"))) == len(result.trials)
    process = run_cli("tune", tmp_path / "study.toml", "--out", path)
    assert (process.returncode, "already exists" in process.stderr) == (2, True)


@pytest.mark.usefixtures("interpreted")
def test_written_study_is_relocatable_and_accepts_an_appended_policy(tmp_path):
    (directory := tmp_path / "é").mkdir()
    (drive := directory / "drive.csv").write_text("pass,a,b\n1,0,1\n1,1,0\n2,0,1\n2,1,1\n")
    scenario = {"kind": "trace", "unit": "probability", "file": str(drive)}
    policies = {"name": "ucb", "detector": {"name": "monitor", "span": 4}}, {"name": "random"}
    tune_policies(*policies, scenario=scenario).write(directory / "tuned.toml")
    path = shutil.move(directory, tmp_path / "moved") / "tuned.toml"
    with path.open("a") as file:
        file.write('[[policy]]\nname = "oracle"\n')
    ucb, *others = v2x_sim.run(path).manifest["policies"]
    assert ("Monitor(span=4" in ucb, others) == (True, ["Random()", "Oracle()"])


@pytest.mark.usefixtures("interpreted")
def test_tuning_record_of_a_policy_with_a_file_survives_a_move(tmp_path):
    (directory := tmp_path / "original").mkdir()
    (directory / "prior.txt").touch()
    (directory / "mine.py").write_text(
        "from pathlib import Path\n"
        "from v2x_sim.policies import UCB\n"
        "class Mine(UCB):\n"
        "    prior: Path = Path('prior.txt')\n"
    )
    policy = {"name": f"{directory}/mine.py:Mine", "label": "mine", "c": make_range(0.1, 1)}
    tune_policies(policy).write(directory / "tuned.toml")
    results = v2x_sim.run(shutil.move(directory, tmp_path / "moved") / "tuned.toml", workers=1)
    assert list(read_tuning_records(results)) == ["mine"]


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"c": make_range(2, 1)}, {}, "lower end first"),
        ({"c": make_range(0, 1, log=True)}, {}, "start above 0"),
        ({"c": {"from": 1}}, {}, "c.to is missing"),
        ({"c": make_range(1, 2, steps=3)}, {}, "unknown key c.steps"),
        ({"c": make_range(-1, 1)}, {}, "c is -1.0"),
        ({"discount": make_range(0.9, 1, log=True)}, {}, "below 1"),
        ({"discount": make_range(0.9, 2)}, {}, "discount is 2.0"),
        ({"cc": make_range(1, 2)}, {}, "unknown key cc"),
        ({}, {"minimise": "regert"}, "did you mean 'regret'"),
        ({}, {"minimise": "regret", "maximise": "reward"}, "not both"),
        ({}, {"runs": 0}, "runs is 0"),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_invalid_input_raises_a_descriptive_error(keys, options, message):
    with pytest.raises(InputError, match=message):
        tune_policies({"name": "ucb", **keys}, options=options)
