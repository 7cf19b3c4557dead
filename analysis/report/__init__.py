"""Writes the report of stored results: a page, figures, tables and methods. It never simulates."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from v2x_sim.analysis import style
from v2x_sim.analysis.report import (
    latex,
    network_figures,
    page,
    prediction_figures,
    scenario_figures,
    sweep_figures,
)
from v2x_sim.analysis.report.conclusion import Conclusion, draw_conclusion
from v2x_sim.analysis.report.methods import make_methods_text
from v2x_sim.analysis.report.metrics_file import write_metrics_file
from v2x_sim.analysis.report.parameter_table import make_parameter_table
from v2x_sim.analysis.report.section import Section
from v2x_sim.analysis.report.table import make_results_table
from v2x_sim.analysis.standings import RANK, Standings
from v2x_sim.errors import InputError
from v2x_sim.study.results import Results
from v2x_sim.study.storage.csv_writer import write_frame_csv
from v2x_sim.study.storage.results_directory import REPORT_NAMES, ResultsDirectory

PAGE, FIGURES, TABLE, PARAMETERS, METHODS, LATEX_METHODS, REFERENCES = REPORT_NAMES


def _make_road_sections(standings: Standings, directory: Path) -> Iterator[Section]:
    if standings.results.scenes:  # imported lazily, because only roads need it
        from v2x_sim.analysis.report import road_figures

        yield from road_figures.make_sections(standings, directory)


_SECTION_BUILDERS = (
    sweep_figures.make_sections,
    network_figures.make_sections,
    prediction_figures.make_sections,
    _make_road_sections,
    scenario_figures.make_sections,
)
"""Each takes the standings and the figure directory, and yields sections of the page."""


def write_report(
    results: Results, metric: str | None = None, on_warning: Callable[[str], None] = warnings.warn
) -> Conclusion:
    """Write the report's files into the results directory, and return its conclusion.

    Args:
        results: The stored results.
        metric: The metric that ranks the policies. The default depends on the scenario.
        on_warning: Called with a message when an edited report file is archived.
    """
    if results.summary.empty:
        raise InputError(f"every policy in {results.folder} failed; its manifest.json says why")
    standings = Standings(results, metric)
    directory = ResultsDirectory(results.folder, results.manifest["study"])
    with directory.staging_directory() as staging_directory:
        conclusion = _write_files(standings, staging_directory)
        with directory.lock:
            if directory.fingerprint != results.manifest["fingerprint"]:
                raise InputError(f"{directory.path} now holds newer results; report on it again")
            directory.commit_all_files(staging_directory, on_warning)
    return conclusion


def _write_files(standings: Standings, directory: Path) -> Conclusion:
    sections: list[Section] = []
    with style.paper():
        for make_sections in _SECTION_BUILDERS:
            sections += make_sections(standings, directory / FIGURES)
    conclusion = draw_conclusion(standings)
    table = make_results_table(standings)
    parameters = make_parameter_table(standings)
    methods = make_methods_text(standings)
    rows = standings.table.drop(columns=["point", "title", RANK])
    write_frame_csv(directory / FIGURES / standings.file_name, rows)
    texts = {
        TABLE: latex.format_latex_table(table),
        PARAMETERS: latex.format_latex_parameters(parameters),
        METHODS: f"{methods}\n",
        LATEX_METHODS: latex.format_latex_methods(methods),
        REFERENCES: methods.bibtex,
        PAGE: page.render_page(
            manifest=standings.results.manifest,
            conclusion=conclusion,
            table=table,
            standings_file=standings.file_name,
            metrics_file=write_metrics_file(standings, directory / FIGURES),
            parameters=parameters,
            sections=sections,
            methods=methods,
        ),
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")
    return conclusion
