"""Starts a simulation's runs, passes and vehicles between chunks, and keeps each pass's totals."""

import copy
from typing import Any, Self

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.compiler.state_store import StateStore
from v2x_sim.core import rng
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.engine.agent import AGENT_FIELDS
from v2x_sim.engine.config import EngineConfig
from v2x_sim.engine.link_models import NO_SIGNAL_DB
from v2x_sim.policies.slot_state import NO_ARM


class EpisodeTracker:
    """Writes the state of `agents` that depends on the run or the episode.

    The other arguments are those of `Simulation`.
    """

    def __init__(
        self,
        agents: StateStore,
        config: EngineConfig,
        seed: int,
        runs: range,
        change_points: IntArray,
        onset_slots: IntArray | None,
    ) -> None:
        self._agents, self._config = agents, config
        self._run_keys = rng.derive_key(seed, 0, np.arange(runs.start, runs.stop))
        self._segment_stops = np.column_stack([change_points, np.full(len(runs), config.slots)])
        self._segment_onsets = np.insert(
            change_points if onset_slots is None else onset_slots, 0, 0, axis=1
        )
        self._totals_before_passes: list[FloatArray] = []

    def copy_for(self, agents: StateStore) -> Self:
        """Return the tracker of `agents`, a copy of this one's agents before the first chunk."""
        tracker = copy.copy(self)
        tracker._agents, tracker._totals_before_passes = agents, []
        return tracker

    def initialize_agents(self, indices: IntArray, slot: int) -> None:
        """Give the agents that are added in `slot` their run's key and change points."""
        run_indices = np.zeros_like(indices) if self._config.has_vehicles else indices
        stop_slots = self._segment_stops[run_indices]
        segment_indices = (stop_slots <= slot).sum(axis=1)
        write, recovery = self._agents.write, AGENT_FIELDS.recovery
        write(recovery.stop_slots, indices, stop_slots)
        write(recovery.onset_slots, indices, self._segment_onsets[run_indices])
        write(recovery.segment_index, indices, segment_indices)
        write(recovery.stop_slot, indices, stop_slots[np.arange(len(indices)), segment_indices])
        write(AGENT_FIELDS.key, indices, self._run_keys[run_indices])

    def start_episodes(self, chunk: LinkChunk) -> None:
        """Reset the agents whose pass or vehicle begins with `chunk`."""
        if chunk.episode:
            self._totals_before_passes.append(self._read_totals())
            self._reset_agents(np.arange(self._agents.count), chunk.episode.pass_index)
        if chunk.arrivals:
            self._reset_agents(*np.array(chunk.arrivals).T)

    def compute_pass_totals(self) -> FloatArray:
        """Return `RunResult.passes`, after the last chunk."""
        return np.diff(np.stack([*self._totals_before_passes, self._read_totals()], axis=1), axis=1)

    def _reset_agents(self, indices: IntArray, episode_ids: Any) -> None:
        """Drop the state that holds only within an episode."""
        for field, value in (
            (AGENT_FIELDS.key, rng.derive_key(self._run_keys, episode_ids)),
            (AGENT_FIELDS.episode_id, episode_ids),
            (AGENT_FIELDS.feedback_buffer.arms, NO_ARM),
            (AGENT_FIELDS.totals.previous_arms, NO_ARM),
            (AGENT_FIELDS.signal.is_in_outage, False),
            (AGENT_FIELDS.last_margin_db, NO_SIGNAL_DB),
            (AGENT_FIELDS.last_arm, NO_ARM),
            (AGENT_FIELDS.last_reward, 0.0),
        ):
            self._agents.write(field, indices, value)

    def _read_totals(self) -> FloatArray:
        """Return [run, (regret, net reward, decisions)], or zeros if there are no passes."""
        if not self._config.has_passes:
            return np.zeros((len(self._run_keys), 3))
        read, totals = self._agents.read, AGENT_FIELDS.totals
        net_reward = read(totals.reward) - self._config.switch_cost * read(totals.switch_count)
        return np.column_stack([read(totals.regret), net_reward, read(totals.decision_count)])
