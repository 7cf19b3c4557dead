"""Measure the closed loop's speed relative to real time on one core, with traffic and channel."""

from timing import measure_cpu_seconds
from workloads import CLOSED_LOOPS, Table, make_closed_loop

from v2x_sim.network.scenario import NetworkScenario
from v2x_sim.policies import UCB, Discounted
from v2x_sim.study.execution.job import PolicyJob, run_job

POLICY = UCB(c=0.25, memory=Discounted(0.999))


def measure_scenario(scenario_table: Table) -> tuple[float, float, float]:
    """Return the mean vehicle count, the speed relative to real time, and ns per vehicle-slot."""
    scenario = NetworkScenario.model_validate(scenario_table)
    world = scenario.build()
    config = scenario.make_engine_config(world)
    cpu_s = measure_cpu_seconds(
        lambda: run_job(world, config, 0, range(1), [PolicyJob(POLICY)]), repeat_count=1
    )
    vehicle_count = world.get_metadata().mean_vehicle_count
    assert vehicle_count is not None
    cost_ns = 1e9 * cpu_s / (vehicle_count * world.slots)
    return vehicle_count, scenario_table["duration_s"] / cpu_s, cost_ns


def main() -> None:
    """Print the simulation speed of each closed-loop scenario."""
    measure_scenario(make_closed_loop(2000, 0.1))  # compiles
    print(f"{'km':>4}{'vehicles':>10}{'× real time':>13}{'ns a vehicle-slot':>19}")
    for scenario_table in CLOSED_LOOPS.values():
        length_km = scenario_table["highway"]["length_m"] / 1000
        vehicle_count, speed, cost_ns = measure_scenario(scenario_table)
        print(f"{length_km:4.0f}{vehicle_count:10.0f}{speed:13.2f}{cost_ns:19.0f}")


if __name__ == "__main__":
    main()
