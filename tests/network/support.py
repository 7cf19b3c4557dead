"""Small road scenarios, and helpers that simulate one run of them."""

from v2x_sim.engine.run_result import RecordingConfig
from v2x_sim.network.scenario import NetworkScenario
from v2x_sim.policies import UCB, Discounted
from v2x_sim.study.execution.job import PolicyJob, run_job

DISCOUNTED_UCB = UCB(c=0.25, memory=Discounted(0.99))
FULL_BUFFER = {"arrivals": "full-buffer"}
NO_BEAM_FAILURE = {"enabled": False}
SMALL_CODEBOOK = {"columns": 4, "oversampling": 1, "beams": 3}


def make_open_field(rsu_x_m, vehicles, **overrides):
    """Return a scenario table with north-facing RSUs on y = 0, and no shadowing or reflections.

    Each vehicle is (x_m, y_m) or (x_m, y_m, speed_kmh).
    """
    vehicle_keys = "x_m", "y_m", "speed_kmh"
    return {
        "kind": "road",
        "open": {},
        "duration_s": 0.2,
        "antenna": SMALL_CODEBOOK,
        "unit": [{"x_m": x_m, "y_m": 0} for x_m in rsu_x_m],
        "vehicle": [dict(zip(vehicle_keys, vehicle, strict=False)) for vehicle in vehicles],
        **overrides,
        "radio": {"shadowing_db": 0, "reflections": []} | overrides.get("radio", {}),
    }


def make_short_highway(**overrides):
    """Return a scenario table with a few fast vehicles that enter and leave, and coverage gaps."""
    return {
        "kind": "road",
        "duration_s": 0.8,
        "slot_ms": 4,
        "range_m": 30,
        "antenna": SMALL_CODEBOOK,
        "highway": {"length_m": 120, "lanes": 1, "speeds_kmh": 250, "unit_spacing_m": 40},
        "traffic": {"gap_m": 25},
        **overrides,
    }


def build_world(scenario):
    return NetworkScenario.model_validate(scenario).build()


def build_engine_config(scenario):
    return NetworkScenario.model_validate(scenario).make_engine_config(build_world(scenario))


def simulate_run(scenario, policy=DISCOUNTED_UCB, seed=0, is_compiled=False):
    """Return the `RunResult` of run 0, with every slot recorded.

    It is interpreted by default, since each kernel takes seconds to compile.
    """
    validated = NetworkScenario.model_validate(scenario)
    world = validated.build()
    job = PolicyJob(policy, not is_compiled, RecordingConfig(1))
    (result,) = run_job(world, validated.make_engine_config(world), seed, range(1), [job])
    if isinstance(result, Exception):
        raise result
    return result


def simulate_metrics(*args, **kwargs):
    """Return the metrics of `simulate_run` as scalars, by name."""
    return {name: value for name, (value,) in simulate_run(*args, **kwargs).metrics.items()}


def get_played_arms(result, agent_index=0):
    """Return the agent's arm in each slot, which is negative if it had no transmission."""
    return result.samples["arms"][:, agent_index, 0]
