"""Seeded random combinations of features, each on a small problem that is easy to learn."""

import random

import numpy as np

from tests.network.support import FULL_BUFFER, make_open_field
from v2x_sim import InputError, Study
from v2x_sim.study.spec.plan import make_plan

SLOT_COUNT = 240
MAX_DRAW_COUNT = 100
LEARNERS = {"name": "ucb", "c": 0.25}, {"name": "thompson"}, {"name": "kl-ucb"}
SCENARIO_KINDS = "arms", "trace", "road", "network"


def draw_study(kind, seed, learners=LEARNERS):
    """The first draw that validation accepts. Its policies are a learner, random and oracle."""
    rng = random.Random(f"{kind} {seed}")
    for _ in range(MAX_DRAW_COUNT):
        scenario, context = _SCENARIO_GENERATORS[kind](rng)
        scenario |= _draw_options(
            rng,
            delay=[1, 5],
            plays=[2],
            probes=[1, 2],
            feedback=["power"],
            switch_cost=[0.1, 5.0],
        )
        learner = rng.choice(learners) | _draw_options(
            rng, keep=[True], context=[context], discount=[0.995], window=[200], detector=["glr"]
        )
        policies = [learner, {"name": "random"}, {"name": "oracle"}]
        study = {"seed": seed, "runs": 1, "scenario": scenario, "policy": policies}
        try:
            make_plan(Study.from_source(study))
        except InputError:
            continue
        return study
    raise AssertionError(f"no valid {kind} study in {MAX_DRAW_COUNT} draws with seed={seed}")


def _draw_options(rng, **values_by_key):
    """Each key is present with probability 0.3, and then has one of its values."""
    return {key: rng.choice(values) for key, values in values_by_key.items() if rng.random() < 0.3}


def _draw_arms_scenario(rng):
    means = rng.sample([0.95, 0.9, 0.05, 0.05, 0.05, 0.05], 6)
    mask = [index != means.index(0.9) for index in range(6)]
    swapped_means = [{0.95: 0.8, 0.9: 0.95}.get(mean, mean) for mean in means]
    shift = {"after": rng.choice([80, {"uniform": [60, 100]}]), "means": swapped_means}
    shift |= _draw_options(rng, over=[90], available=[mask])
    scenario = {"kind": "arms", "slots": SLOT_COUNT, "means": means}
    scenario |= _draw_options(rng, available=[mask], ring=[True])
    scenario |= rng.choice([{}, {"shift": [shift]}])
    return scenario | rng.choice([{}, {}, {"rewards": "gaussian", "sigma": 0.2}]), {}


def _draw_trace_scenario(rng):
    levels_db = np.roll([-60.0, -61, -75, -80, -80, -75], rng.randrange(6))
    levels_db = levels_db + np.random.default_rng(rng.randrange(1000)).normal(0, 0.3, (10, 6))
    values_by_unit = {
        "db": levels_db,
        "linear": 10 ** (levels_db / 10),
        "probability": np.where(levels_db > -70, 0.95, 0.05),
    }
    unit = rng.choice(list(values_by_unit))
    scenario = {
        "kind": "trace",
        "values": values_by_unit[unit],
        "unit": unit,
        "slots_per_sample": 30,
    }
    scenario["times_s"] = 0.3 * np.arange(10)
    scenario |= _draw_options(rng, passes=[list("aaaaabbbbb")], ring=[True], threshold_db=[-67.0])
    return scenario, {"signal_db": 1000}


def _draw_road_scenario(rng):
    """Two vehicles near the first RSU. Only the beams that point at them decode at MCS 23."""
    vehicles = [(-12, 20, 5), (-20, 30), *rng.choice([[], [(5000, 20)]])]
    radio = {"power_dbm": 20} | _draw_options(rng, mcs=[[0, 4, 23]], bandwidth_mhz=[100.0, 130.0])
    antenna = {"columns": 4, "oversampling": 1, "beams": 3, "panels_deg": [0]}
    scenario = make_open_field(
        [0, 150, -190], vehicles, duration_s=SLOT_COUNT / 1000, radio=radio, antenna=antenna
    )
    failure = {"kind": "unit-fails", "unit": 2, "at_s": 0.1, "announced": rng.random() < 0.5}
    scenario |= rng.choice([{}, {}, {"candidates": 1}, {"choose": "unit", "candidates": 3}])
    return scenario | _draw_options(
        rng,
        learner=["unit"],
        feedback_interval=[2],
        receiver=[{"columns": 1, "panels_deg": [-90, 90]}],
        event=[[failure]],
    ), {"x_m": 1000}


def _draw_network_scenario(rng):
    scenario, context = _draw_road_scenario(rng)
    packets = [
        FULL_BUFFER,
        {"rate_hz": 500},
        {"arrivals": "poisson", "service": "sensor-sharing-high"},
    ]
    network = {"packets": rng.choice(packets)} | _draw_options(
        rng,
        scheduler=["proportional-fair"],
        interference=[False],
        handover=[
            {"rule": "policy", "interruption_ms": 0},
            {"rule": "policy", "interruption_ms": 2},
        ],
        beam_failure=[{"enabled": False}],
    )
    if "choose" in scenario:  # under A3 every policy would have the serving RSU's arm only
        network["handover"] = {"rule": "policy", "interruption_ms": 0}
    return scenario | {"network": network}, context


_SCENARIO_GENERATORS = {
    "arms": _draw_arms_scenario,
    "trace": _draw_trace_scenario,
    "road": _draw_road_scenario,
    "network": _draw_network_scenario,
}
