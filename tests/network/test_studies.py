"""Networks in whole studies: reproducibility, reliability bounds, reports and validation."""

import numpy as np
import pytest
from scipy import stats

import v2x_sim
from tests.network.support import FULL_BUFFER, build_world, make_open_field, make_short_highway
from tests.support import run_study
from v2x_sim.analysis.reliability import compute_min_packet_count, reliability
from v2x_sim.analysis.report import write_report
from v2x_sim.metrics.intervals import compute_fraction_skewness, compute_interval
from v2x_sim.study.execution.partition import iter_work_items
from v2x_sim.study.spec.plan import make_plan

UCB = {"name": "ucb", "c": 0.25, "discount": 0.99}
LOSSY_NETWORK = make_short_highway(
    network={"packets": {"rate_hz": 100, "reliability": 0.99}}, radio={"power_dbm": 25}
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("network")
    run_study(LOSSY_NETWORK, UCB, runs=2, out=output_directory)  # caches two of the four runs
    return run_study(LOSSY_NETWORK, UCB, runs=4, out=output_directory)


def test_results_are_independent_of_workers_cache_and_other_policies(results):
    repeated = run_study(LOSSY_NETWORK, UCB, UCB | {"c": 1, "label": "other"}, workers=2)
    for table_name in ("runs", "distributions"):
        rows = getattr(repeated, table_name)
        assert rows[rows["cell"] == 0].equals(getattr(results, table_name))
    assert repeated.runs.groupby("run")["packets_sent"].nunique().eq(1).all()


def make_sweep(sweep):
    scenario = LOSSY_NETWORK | {"duration_s": 0.1}
    return {"runs": 1, "scenario": scenario, "policy": [UCB], "sweep": sweep}


@pytest.mark.parametrize(
    ("key", "values", "expected_sizes"),
    [
        ("scenario.network.packets.rate_hz", [50, 100], [2]),
        ("scenario.network.interference", [False, True], [1, 1]),
        ("scenario.network.interference_range_m", [40, 80], [1, 1]),
        ("scenario.network.interference_step_ms", [20, 40], [1, 1]),
        ("scenario.radio.power_dbm", [20, 25], [1, 1]),
        ("seed", [0, 1], [1, 1]),
    ],
)
def test_sweep_points_share_a_world_only_if_it_is_the_same(key, values, expected_sizes):
    plan = make_plan(v2x_sim.Study.from_source(make_sweep({key: values})))
    assert [len(item.configurations) for item in iter_work_items(plan)] == expected_sizes


@pytest.mark.usefixtures("interpreted")
def test_results_are_independent_of_the_sweep_points_that_share_the_world():
    key = "scenario.network.packets.rate_hz"
    together, alone = (v2x_sim.run(make_sweep({key: rates})).runs for rates in ([50, 200], [200]))
    columns = ["packets_sent", "packets_delivered", "regret", "interference_db"]
    assert together[columns].iloc[1].equals(alone[columns].iloc[0])
    assert together["packets_sent"].is_unique


@pytest.mark.usefixtures("interpreted")
def test_recorded_choices_are_independent_of_the_sweep_points_that_share_the_world():
    key = "scenario.network.packets.rate_hz"
    together, alone = (v2x_sim.run(make_sweep({key: rates})) for rates in ([50, 200], [200]))
    first, second, expected = (
        results.choices.query(f"cell == {index}")[["arm", "mean", "snr_db", "loss_db"]].to_numpy()
        for results, index in [(together, 0), (together, 1), (alone, 0)]
    )
    np.testing.assert_array_equal(second, expected)
    assert not np.array_equal(first, expected, equal_nan=True)


def test_reliability_bounds_match_clopper_pearson_and_t_interval(results):
    delivered = results.runs["packets_delivered"]
    total = delivered + results.runs["packets_dropped"]
    (row,) = reliability(results).itertuples()
    binomial = stats.binomtest(int(delivered.sum()), int(total.sum()), alternative="greater")
    assert row.low_by_packets == pytest.approx(binomial.proportion_ci().low)
    standard_error = stats.sem(delivered - binomial.statistic * total) / total.mean()
    skewness = compute_fraction_skewness(binomial.statistic, standard_error, 4)
    expected, _ = compute_interval(
        binomial.statistic, standard_error, skewness, 3, tail_probability=0.05
    )
    assert row.low_by_runs == pytest.approx(expected)
    assert row.verdict == "missed"


def test_lossless_verdict_is_unresolved_with_too_few_packets():
    scenario = make_open_field(
        [0], [(0, 20)], radio={"power_dbm": 80}, network={"packets": {"rate_hz": 500}}
    )
    sweep = {"scenario.network.packets.reliability": [0.98, 0.99]}
    table = reliability(run_study(scenario, UCB, runs=2, sweep=sweep))
    assert list(table["lost"]) == [0, 0]
    assert (
        compute_min_packet_count(0.98) < table["packets"].iloc[0] < compute_min_packet_count(0.99)
    )
    assert list(table["verdict"]) == ["met", "unresolved"]
    assert compute_min_packet_count(0.99999) == pytest.approx(300_000, rel=0.002)


@pytest.mark.parametrize("packets", [{"rate_hz": 100}, FULL_BUFFER])
def test_throughput_curve_adds_up_to_the_metrics(packets, interpreted):
    scenario = make_short_highway(duration_s=0.212, network={"packets": packets})
    results = run_study(scenario, UCB, runs=1)
    (metadata,), (summary,) = results.scenario_metadata, results.summary.itertuples()
    curve = results.distributions.query("over == 'time_s'")
    assert curve["at"].iloc[[0, -2, -1]].tolist() == pytest.approx([0.008, 0.208, 0.212])
    rate_fraction = np.average(curve["share"], weights=curve["total"])
    assert rate_fraction * metadata.peak_rate_mbps == pytest.approx(summary.throughput_mbps)
    vehicle_seconds = curve["total"].sum() / (1e6 * metadata.peak_rate_mbps)
    assert vehicle_seconds == pytest.approx(0.212 * summary.served_vehicles, rel=1e-5)


def test_report_plots_the_stored_distributions(results):
    write_report(results)
    for name in ("network", "reliability", "distance", "latency", "inter_reception"):
        assert (results.folder / "figures" / f"{name}.pdf").exists()
    assert "neither share airtime" not in (results.folder / "methods.txt").read_text("utf-8")
    for _, rows in results.distributions.query("over.str.endswith('_ms')").groupby("over"):
        assert (np.diff(rows["share"]) >= 0).all()


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        ({}, ["between vehicles (V2V) at the lowest degree"]),
        ({"service": "platooning-high"}, ["between vehicles (V2V) at the highest degree"]),
        ({"service": "platoon-unit-low"}, ["between a platoon and an RSU"]),
        ({"deadline_ms": 100}, []),
    ],
)
def test_notes_cite_the_service_only_if_unmodified(packets, expected):
    world = build_world(make_short_highway(network={"packets": packets}))
    citations = [note for note in world.get_metadata().notes if "TS 22.186" in note]
    for citation, description in zip(citations, expected, strict=True):
        assert description in citation
        assert "no sidelink" in citation


@pytest.mark.parametrize("name", ["dense-highway", "handover", "multi-user"])
def test_built_in_studies_are_closed_loops(name):
    assert all(
        sweep_point.engine_config.closed_loop
        for sweep_point in make_plan(v2x_sim.Study.from_source(name)).sweep_points
    )


@pytest.mark.parametrize(
    ("overrides", "policy", "message"),
    [
        ({}, "best-fixed", "no arm is best in hindsight"),
        ({"plays": 2}, "ucb", r"plays \(2\).*remove plays"),
        ({"switch_cost": 0.1}, "ucb", r"switch_cost \(0.1\).*remove switch_cost"),
        ({"feedback_interval": 2}, "ucb", "remove feedback_interval"),
        ({"learner": "unit", "network": {"handover": {"rule": "policy"}}}, "ucb", "its own beams"),
        ({"network": {"interference_range_m": 10}}, "ucb", r"\(10\).*raise interference_range_m"),
        ({"network": {"packets": {"deadline_ms": 0.1}}}, "ucb", r"\(0.1\).*one NR slot"),
        ({"network": {"simultaneous_beams": 7}}, "ucb", r"\(7\) exceeds the 6 beams"),
        ({"network": {"packets": {"rate_hz": 1e6}}}, "ucb", "lower rate_hz"),
        ({"network": {"packets": {"service": "chat"}}}, "ucb", "platooning-low"),
        ({"network": {"packets": FULL_BUFFER | {"rate_hz": 5}}}, "ucb", r"\(5.0\).*remove rate_hz"),
        ({"network": {"beam_failure": {"threshold_db": 0}}}, "ucb", "raise candidate_db"),
        ({"network": {"handover": {"interruption_ms": 1}}}, "ucb", "rounds to 0 slots"),
        ({"network": {"schedular": "round-robin"}}, "ucb", "scheduler"),
    ],
)
def test_invalid_network_is_rejected_with_the_reason(overrides, policy, message):
    with pytest.raises(v2x_sim.InputError, match=message):
        run_study(make_short_highway(**{"network": {}} | overrides), {"name": policy})
