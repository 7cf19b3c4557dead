"""Compare `v2x-sim run` of a large study on a GPU with one CPU core of the same machine."""

from collections.abc import Iterator

from timing import measure_decision_rate, measure_run_command, print_table
from workloads import SHIFT_LARGE, UCB, make_jumping_lobe

RUN_COUNT = 10**6
CASES = {
    "ucb, 5 arms": (SHIFT_LARGE | {"slots": 200_000}, UCB),
    "thompson, 5 arms": (SHIFT_LARGE | {"slots": 20_000}, {"name": "thompson"}),
    "ucb, 64 arms": (make_jumping_lobe(64, 40_000), UCB),
    "ucb on `shift-large`": (SHIFT_LARGE, UCB),
}


def iter_rows() -> Iterator[tuple[object, ...]]:
    """Yield each case's wall time on the GPU, and both rates in million decisions per second."""
    for name, (scenario, policy) in CASES.items():
        study = {"runs": RUN_COUNT, "scenario": scenario, "policy": [policy]}
        measure_run_command(study | {"runs": 4}, "--device", "cuda")  # compiles
        wall_s = measure_run_command(study, "--device", "cuda").wall_s
        gpu_rate = RUN_COUNT * scenario["slots"] / wall_s / 1e6
        cpu_rate = measure_decision_rate(scenario, policy)
        yield name, f"{scenario['slots']:,}", wall_s, gpu_rate, cpu_rate, gpu_rate / cpu_rate


if __name__ == "__main__":
    header = ["A million runs", "Slots", "Seconds", "Million a second", "One core's", "×"]
    print_table(header, iter_rows())
