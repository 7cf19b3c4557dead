"""Builds the world of `kind = "arms"` from its configuration."""

from v2x_sim.world.base import World
from v2x_sim.world.synthetic.config import SyntheticConfig
from v2x_sim.world.synthetic.world import SyntheticWorld


class SyntheticScenario(SyntheticConfig):
    """Arms whose means follow a script, as the keys of `SyntheticConfig` define it."""

    def build(self) -> World:
        return SyntheticWorld(self)
