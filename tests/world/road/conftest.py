"""Factories for road worlds and their link chunks."""

from copy import deepcopy

import pytest

from v2x_sim.world.road import RoadScenario


@pytest.fixture
def road_factory():
    """A function that builds a world from the keys of a [scenario] table."""
    return lambda **keys: RoadScenario.model_validate(keys).build()


@pytest.fixture
def open_field_factory(road_factory):
    """A function that builds an open field with no shadowing, and an RSU at (0, −17) facing +y."""

    def build_open_field(*vehicles, radio=None, **keys):
        defaults = {"open": {}, "duration_s": 0.04, "unit": [{"x_m": 0, "y_m": -17}]}
        radio = {"shadowing_db": 0} | (radio or {})
        return road_factory(vehicle=list(vehicles), radio=radio, **defaults | keys)

    return build_open_field


@pytest.fixture
def chunk_collector():
    """A function that returns the chunks of one run, copied because a world reuses its buffers."""

    def collect_chunks(world, run=0):
        return [deepcopy(chunk) for chunk in world.iter_chunks(0, range(run, run + 1))]

    return collect_chunks
