"""The entry point of `python -m v2x_sim`."""

from v2x_sim.cli import main

main()
