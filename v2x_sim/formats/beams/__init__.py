"""Reads per-beam measurements. Each reader yields `RawSamples`, which become a `BeamTable`."""

from v2x_sim.formats.beams.from_array import beams_from_array
from v2x_sim.formats.beams.reader import list_input_files, read_beams, validate_sample_count
from v2x_sim.formats.beams.samples import BeamTable

__all__ = [
    "BeamTable",
    "beams_from_array",
    "list_input_files",
    "read_beams",
    "validate_sample_count",
]
