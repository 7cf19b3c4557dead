"""Reads the trajectories of vehicles and persons.

fcd, gpx, ns2, tables → sources → column_map → points → stream → trajectories → reader
"""

from v2x_sim.formats.mobility.reader import Mobility, read_mobility
from v2x_sim.formats.mobility.trajectories import RecordedTrajectory

__all__ = ["Mobility", "RecordedTrajectory", "read_mobility"]
