from itertools import combinations

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from v2x_sim import InputError
from v2x_sim.analysis import plots, style


@pytest.fixture(scope="module")
def sweep_results(run_and_report, beam_scenario):
    policy = {"name": "ucb", "c": [1.0, 0.03, 0.3]}
    sweep = {"scenario.slots": [400, 300]}
    return run_and_report(
        {"runs": 8, "scenario": beam_scenario, "policy": [policy], "sweep": sweep}
    )


def get_text_boxes(figure, monkeypatch):
    """Return the bounding box of each `Text` that rendering `figure` draws."""
    boxes, draw = {}, Text.draw

    def record_box(text, renderer):
        if text.get_visible() and text.get_text():
            boxes[text] = text.get_window_extent(renderer)
        draw(text, renderer)

    with monkeypatch.context() as patch, style.paper():
        patch.setattr(Text, "draw", record_box)
        figure.draw_without_rendering()
    return boxes


@pytest.mark.parametrize("fixture_name", ["many_policy_results", "sweep_results"])
def test_text_neither_overlaps_nor_leaves_the_figure(fixture_name, request, monkeypatch):
    for name, figure in request.getfixturevalue(fixture_name).figures.items():
        boxes = get_text_boxes(figure, monkeypatch)
        assert len(boxes) > 8
        for text, box in boxes.items():
            assert figure.bbox.count_contains(box.corners()) == 4, (name, text)
        for first, second in combinations(boxes, 2):
            assert not boxes[first].overlaps(boxes[second]), (name, first, second)


def test_twelve_lines_have_distinct_markers(many_policy_results):
    lines = many_policy_results.figures["regret"].axes[0].lines
    assert len({line.get_marker() for line in lines}) == 12


def test_change_point_is_marked(many_policy_results):
    marks = many_policy_results.figures["best_share"].axes[0].collections[-1]
    assert [segment[0, 0] for segment in marks.get_segments()] == [200]
    (legend,) = many_policy_results.figures["best_share"].legends
    assert legend.get_texts()[-1].get_text() == "Change point"


def test_sweep_colour_follows_the_parameter_and_line_style_the_policy():
    lines = pd.DataFrame({"label": [*"aaabb", "oracle"], "c": [1, 0.1, 0.5, 0.1, 1, None]})
    styles = pd.DataFrame(style.get_sweep_styles(lines, ["c"]))
    assert pd.factorize(styles["color"])[0].tolist() == [0, 1, 2, 1, 0, 3]
    assert pd.factorize(styles["linestyle"])[0].tolist() == [0, 0, 0, 1, 1, 2]
    green_levels = [mpl.colors.to_rgb(colour)[1] for colour in styles["color"][[1, 2, 0]]]
    assert green_levels == sorted(green_levels)


def test_throughput_curve_averages_to_the_summary(road_results):
    lines = road_results.figures["throughput"].axes[0].lines
    assert lines[0].get_xdata()[-1] == pytest.approx(0.4)
    means_mbps = [line.get_ydata().mean() for line in lines]
    assert means_mbps == pytest.approx(road_results.summary["throughput_mbps"].tolist())


def test_network_throughput_curve_averages_to_the_summary(network_results):
    lines = network_results.figures["throughput"].axes[0].lines
    assert lines[0].get_xdata()[-1] == pytest.approx(0.08)
    means_mbps = [line.get_ydata().mean() for line in lines]
    assert means_mbps == pytest.approx(network_results.summary["throughput_mbps"].tolist())


def test_curve_joins_the_bins_between_packets(network_results):
    assert network_results.curves["best_share"].isna().any()
    for line in network_results.figures["best_share"].axes[0].lines:
        assert not pd.isna(line.get_ydata()).any()


def test_overhead_figure_has_a_point_for_each_configuration(
    run_and_report, street_study, interpreted
):
    scenario = street_study["scenario"] | {"duration_s": 0.25}
    policies = [{"name": "oracle"}, {"name": "sweep", "period": [5, 20, 80]}]
    results = run_and_report({"runs": 2, "scenario": scenario, "policy": policies})
    handles, _ = results.figures["overhead"].axes[0].get_legend_handles_labels()
    expected = results.summary[["overhead", "regret_per_slot"]].to_numpy() * [100, 1]
    assert sorted(handle.get_xydata()[0].tolist() for handle in handles) == sorted(
        expected.tolist()
    )


def test_choices_are_drawn_over_the_true_means(many_policy_results, beam_scenario):
    axes = many_policy_results.figures["choices"].axes[3]
    assert (
        axes.lines[0].get_ydata().tolist()
        == many_policy_results.choices.query("cell == 3")["arm"].tolist()
    )
    true_means = axes.images[0].get_array()
    assert true_means[:, 199].tolist() == beam_scenario["means"] == true_means[::-1, 200].tolist()
    assert axes.images[0].get_extent() == [0.5, 400.5, -0.5, 63.5]


def test_sweep_plots_position_each_value_correctly(sweep_results):
    regret = sweep_results.summary.set_index(["scenario.slots", "c"])["regret"].sort_index()
    line = sweep_results.figures["regret-by-c"].axes[0].lines[1]
    assert line.get_label() == "ucb (horizon = 300 slots)"
    assert line.axes.get_xlabel() == "Exploration coefficient c"
    assert dict(line.get_xydata()) == regret[300].to_dict()
    grid = sweep_results.figures["regret-map-1"].axes[0].images[0].get_array()
    assert grid.tolist() == [regret[300].tolist(), regret[400].tolist()]


def test_formatted_titles_name_the_scenario_keys_that_vary(sweep_results):
    curves = plots.format_titles(sweep_results, sweep_results.curves)
    assert curves["title"][0] == "ucb (c = 1, horizon = 400 slots)"
    one_scenario = plots.format_titles(sweep_results, sweep_results.summary.query("point == 0"))
    assert one_scenario["title"].tolist() == ["ucb (c = 1)", "ucb (c = 0.03)", "ucb (c = 0.3)"]


def test_figure_displays_as_a_png_in_a_notebook():
    image, metadata = style.new_figure()._repr_png_()
    assert (image[1:4], metadata) == (b"PNG", {"width": 525})


def test_sweep_plot_rejects_mixed_scenarios(sweep_results):
    with pytest.raises(InputError, match="each other swept key"):
        plots.plot_sweep(sweep_results.summary, "c", axes=Figure().subplots())


def test_link_plot_rejects_mixed_scenarios(sweep_results):
    with pytest.raises(InputError, match="keep one sweep point"):
        plots.plot_links(sweep_results.links, ["arm"] * 64, Figure().subplots())


def test_plots_return_the_axes_and_preserve_rc_params(sweep_results, tmp_path):
    with mpl.rc_context({"font.size": 17, "savefig.bbox": "tight"}):
        original_rc_params, figure = (
            dict(mpl.rcParams.copy().items()),
            style.new_figure(style.PAGE_IN),
        )
        left_axes, right_axes = figure.subplots(1, 2)
        assert plots.plot_curves(sweep_results.curves, axes=left_axes) is left_axes
        assert (
            plots.plot_heat_map(sweep_results.summary, "c", "scenario.slots", axes=right_axes)
            is right_axes
        )
        style.save(figure, tmp_path / "mine", pd.DataFrame())
        assert dict(mpl.rcParams.copy().items()) == original_rc_params
    assert mpl.image.imread(tmp_path / "mine.png").shape[1] == round(style.PAGE_IN * style.DPI)
