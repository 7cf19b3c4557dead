"""The `v2x-sim clean` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def clean_command(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="An output directory, or a parent of several.")
    ],
    earlier: Annotated[
        bool, Option("--earlier", help="Also delete the results in earlier/.")
    ] = False,
) -> None:
    """Delete cached runs to free disk space. Current results are kept."""
    from rich.filesize import decimal

    from v2x_sim.cli.console import print_text
    from v2x_sim.study.storage import cleanup

    for output_directory in cleanup.find_output_directories(directory):
        byte_count = cleanup.delete_stored_work(output_directory)
        print_text(f"Deleted {decimal(byte_count)} of cached runs in {output_directory}")
        earlier_results = cleanup.list_earlier_results(output_directory)
        if earlier:
            for results_directory in earlier_results:
                byte_count = cleanup.delete_earlier_results(results_directory)
                print_text(f"Deleted {decimal(byte_count)} of results in {results_directory}")
        elif earlier_results:
            print_text(
                f"Kept {len(earlier_results)} earlier result sets in {earlier_results[0].parent};"
                " pass --earlier to delete them"
            )
