"""Link adaptation in the engine: the policy selects a beam, and its part selects the rate."""

from pathlib import Path

import numpy as np
import pytest

import v2x_sim
from tests.support import make_arms_scenario, record_run, run_study
from v2x_sim import InputError, Study
from v2x_sim.errors import PolicyError
from v2x_sim.network.scenario import NetworkScenario
from v2x_sim.policies import (
    BatchPolicy,
    Fixed,
    LinkAdaptation,
    OuterLoop,
    Policy,
    Position,
    RateBandit,
    Sweep,
)
from v2x_sim.study.spec.plan import make_plan
from v2x_sim.study.storage.cache_keys import digest_policy

pytestmark = pytest.mark.usefixtures("interpreted_engine")

BEAM_COUNT, RATE_COUNT = 4, 3
ROAD = {
    "kind": "road",
    "duration_s": 0.05,
    "open": {},
    "unit": [{"x_m": 0, "y_m": -400}, {"x_m": 0, "y_m": -60}],
    "vehicle": [{"x_m": 3, "y_m": 0}],
    "range_m": 500,
    "radio": {"mcs": [4, 16, 28], "shadowing_db": 0, "reflections": []},
    "antenna": {"columns": 4, "oversampling": 1, "beams": BEAM_COUNT, "panels_deg": [0]},
}
FULL_BUFFER = {"network": {"packets": {"arrivals": "full-buffer"}}}


class RecordingAdapter(LinkAdaptation):
    """Plays `rate`, and appends the engine's calls to `calls`, which all its copies share."""

    rate: int = 1
    calls = []  # noqa: RUF012

    def select_rate(self, beam, slot, rng_key):
        self.calls.append(("select", slot, beam))
        return self.rate

    def observe_snr(self, beam, snr_db, slot):
        self.calls.append(("snr", slot, beam))

    def observe_ack(self, beam, rate, is_ack, slot):
        self.calls.append(("update", slot, beam, rate))


class LastAvailableBeam(BatchPolicy):
    def select_arms(self, observation):
        assert observation.action_mask.shape[1] == 2 * BEAM_COUNT
        return (observation.action_mask * np.arange(2 * BEAM_COUNT)).argmax(axis=1)


class LastBeam(Policy):
    def score(self, arm):
        return float(arm)


@pytest.fixture
def calls():
    RecordingAdapter.calls.clear()
    return RecordingAdapter.calls


def record_road(policy, **keys):
    return record_run(NetworkScenario.model_validate(ROAD | keys), policy)


def get_played_arms(result):
    """Return the candidate RSU, the rate and the beam of the first vehicle in each slot."""
    arms = result.samples["arms"][:, 0, 0]
    return np.unravel_index(arms[arms >= 0], (2, RATE_COUNT, BEAM_COUNT))


@pytest.mark.parametrize("policy_class", [LastBeam, LastAvailableBeam])
@pytest.mark.parametrize("keys", [{}, FULL_BUFFER], ids=["open loop", "closed loop"])
def test_played_arm_has_the_policys_beam_and_the_adapters_rate(policy_class, keys, calls):
    result = record_road(policy_class(link_adaptation=RecordingAdapter()), **keys)
    assert [set(axis) for axis in get_played_arms(result)] == [{1}, {1}, {BEAM_COUNT - 1}]
    assert {call[2] for call in calls} == {2 * BEAM_COUNT - 1}


def test_shared_learners_beam_is_offset_to_the_nearest_rsu(calls):
    result = record_road(LastBeam(link_adaptation=RecordingAdapter(rate=2)), learner="unit")
    assert [set(axis) for axis in get_played_arms(result)] == [{1}, {2}, {BEAM_COUNT - 1}]
    assert {call[2] for call in calls} == {2 * BEAM_COUNT - 1}


def test_predicted_arm_in_the_context_becomes_a_beam():
    joint_rsus, _, joint_beams = get_played_arms(record_road(Position()))
    rsus, rates, beams = get_played_arms(record_road(Position(link_adaptation=RecordingAdapter())))
    assert (rsus == joint_rsus).all()
    assert (beams == joint_beams).all()
    assert (rates == 1).all()


@pytest.mark.parametrize("keys", [{}, FULL_BUFFER], ids=["open loop", "closed loop"])
def test_adapter_learns_of_a_play_only_after_the_feedback_delay(keys, calls):
    record_road(LastBeam(link_adaptation=RecordingAdapter()), delay=3, **keys)
    assert [call[:2] for call in calls[:7]] == [
        *(("select", slot) for slot in range(4)),
        ("update", 0),
        ("snr", 0),
        ("select", 4),
    ]


def test_adapter_receives_a_sweeps_reports_before_the_first_play(calls):
    record_road(Sweep(link_adaptation=RecordingAdapter()))
    assert calls[: 2 * BEAM_COUNT] == [("snr", 0, beam) for beam in range(2 * BEAM_COUNT)]


def test_rate_outside_the_list_is_a_policy_error():
    with pytest.raises(PolicyError, match="selected a rate that does not exist"):
        record_road(LastBeam(link_adaptation=RecordingAdapter(rate=RATE_COUNT)))


@pytest.mark.parametrize("target_bler", [0.05, 0.3])
def test_outer_loop_holds_its_target_block_error_rate(target_bler):
    radio = ROAD["radio"] | {"mcs": [0, 4, 10, 16, 23, 28]}
    policy = Sweep(link_adaptation=OuterLoop(target_bler=target_bler), misses=100)
    metrics = record_road(policy, duration_s=1.5, radio=radio, delay=2).metrics
    assert metrics["block_error_rate"] == pytest.approx(target_bler, abs=0.02)


def test_rate_bandit_converges_to_the_best_rate():
    scenario = NetworkScenario.model_validate(ROAD | {"duration_s": 0.4})
    best_arm = next(scenario.build().frames(0, 0, 1)).best_arm[0]
    rsu, best_rate, beam = np.unravel_index(best_arm, (2, RATE_COUNT, BEAM_COUNT))
    policy = Fixed(arm=f"site {rsu + 1} beam {beam + 1}", link_adaptation=RateBandit())
    _, rates, _ = get_played_arms(record_run(scenario, policy))
    assert (rates[100:] == best_rate).mean() > 0.8


def test_every_builtin_beam_policy_accepts_a_list_of_rates():
    names = "sweep", "stay", "offset", "beam-tracker", "unimodal", "hierarchical", "position"
    results = run_study(ROAD, *({"name": name} for name in names), runs=1)
    assert (results.runs["throughput_mbps"] > 0).all()


def test_adapters_file_is_relative_to_the_study_and_in_the_cache_key(tmp_path):
    class StoredRate(LinkAdaptation):
        table: Path = Path("rate.txt")

        def start(self, task):
            self.rate = int(self.table.read_text())

        def select_rate(self, beam, slot, rng_key):
            return self.rate

    policy = {"name": "fixed", "link_adaptation": {"name": StoredRate, "table": "rate.txt"}}
    digests = set()
    for rate in "02":
        (tmp_path / "rate.txt").write_text(rate)
        study = Study(scenario=ROAD, policy=[policy])
        study.plugin_loader.directory = tmp_path
        (configuration,) = make_plan(study).configurations
        assert configuration.policy.link_adaptation.table == tmp_path / "rate.txt"
        task = configuration.sweep_point.engine_config.learner_task
        digests.add(digest_policy(configuration.policy, task, study.plugin_loader, True))
    assert len(digests) == 2


def test_adapter_parameters_are_swept_and_stored(tmp_path):
    table = {"name": "stay", "link_adaptation": {"name": "outer-loop", "target_bler": [0.1, 0.2]}}
    run_study(ROAD, table, Sweep(link_adaptation=RateBandit(50.0)), runs=1, out=tmp_path)
    plan = make_plan(Study.from_source(tmp_path / "resolved.toml"))
    assert [
        repr(configuration.policy.link_adaptation) for configuration in plan.configurations
    ] == [
        "OuterLoop(target_bler=0.1)",
        "OuterLoop(target_bler=0.2)",
        "RateBandit(memory_ms=50.0)",
    ]


@pytest.mark.parametrize(
    ("scenario", "name", "message"),
    [
        (make_arms_scenario([0.1, 0.9], 10), "ucb", "requires the SNR threshold of each rate"),
        (ROAD, "oracle", "selects its own rates"),
    ],
)
def test_link_adaptation_without_effect_is_rejected(scenario, name, message):
    with pytest.raises(InputError, match=message):
        run_study(scenario, {"name": name, "link_adaptation": "bandit"})


def test_online_learner_rejects_link_adaptation():
    task = NetworkScenario.model_validate(ROAD).build().task
    fields = {name: getattr(task, name) for name in ("grid", "payoffs", "rate_thresholds_db")}
    with pytest.raises(InputError, match="runs only in a study"):
        v2x_sim.Learner(LastBeam(link_adaptation=RateBandit()), task.arms, slot_ms=1.0, **fields)
