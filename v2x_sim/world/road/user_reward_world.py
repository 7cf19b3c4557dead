"""An open-loop road whose expected rewards come from a user's `RewardFunction`."""

from dataclasses import replace
from typing import Any

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.core.scenario_metadata import ScenarioMetadata
from v2x_sim.metrics.accumulators import OUTAGE_SUCCESS_PROBABILITY
from v2x_sim.plugin import get_method_name, report_exceptions, validate_array
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import SPEED
from v2x_sim.world.road.reward_function import RewardFunction, RoadLinks
from v2x_sim.world.road.world import RoadWorld


class UserRewardWorld(RoadWorld):
    """A `RoadWorld` with the means of `reward`. The other arguments are those of `RoadWorld`."""

    def __init__(self, reward: RewardFunction, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.reward = reward
        self.task = replace(self.task, payoffs=None)  # a reward is no longer a packet's rate

    def make_chunk(
        self,
        interval: MobilityInterval,
        means: FloatArray,
        levels_db: FloatArray,
        field: RandomField,
        context_buffer: ReusableBuffer,
    ) -> LinkChunk:
        agents, candidates = np.nonzero(interval.candidate_rsus != NO_INDEX)
        shape = len(means), *interval.candidate_rsus.shape, -1
        means_by_link = means.reshape(shape)
        if len(agents):
            snr_db = levels_db.reshape(shape)[:, agents, candidates]
            rsus = interval.candidate_rsus[agents, candidates]
            sample_slots = self.get_channel_sample_slots(interval)
            poses = interval.compute_poses(sample_slots)[interval.agent_vehicles[agents]]
            offsets_m = poses[..., :2] - self.channel.rsus[rsus, None, :2]
            fields: dict[str, Any] = {
                "distance_m": np.linalg.norm(offsets_m, axis=2).T[..., None],
                "speed_mps": poses[..., SPEED].T[..., None],
                "time_s": sample_slots[:, None, None] * self.scenario.slot_ms / 1000,
                "rsu": rsus[:, None],
                "arm": np.arange(snr_db.shape[2]),
            }
            links = RoadLinks(
                snr_db,
                means_by_link[:, agents, candidates],
                **{name: np.broadcast_to(value, snr_db.shape) for name, value in fields.items()},
            )
            means_by_link[:, agents, candidates] = self._compute_means(links)
        means = means_by_link.reshape(means.shape)
        return super().make_chunk(interval, means, levels_db, field, context_buffer)

    def get_metadata(self) -> ScenarioMetadata:
        metadata = super().get_metadata()
        note = (
            f"{type(self.reward).__name__} sets the expected rewards, so there is no throughput. A"
            " success is a reward of 1, and an outage is an expected reward below"
            f" {OUTAGE_SUCCESS_PROBABILITY:g}."
        )
        notes = (note for note in metadata.notes if not note.startswith("The peak rate"))
        return replace(metadata, notes=(*notes, note), peak_rate_mbps=None)

    def _compute_means(self, links: RoadLinks) -> FloatArray:
        source = get_method_name(self.reward, "compute_means")
        with report_exceptions(source):
            means = self.reward.compute_means(links)
        return validate_array(source, means, links.snr_db.shape, "time, link, arm", 0, 1)
