"""Feedback that has not yet reached the learner."""

from math import nan
from typing import NamedTuple

import numpy as np

from v2x_sim.core.jit_struct import CompileTimeConstant, JitStruct
from v2x_sim.core.task import Task
from v2x_sim.policies.slot_state import NO_ARM


class FeedbackRecord(NamedTuple):
    """The fields of `Feedback`, and two that only the environment may read."""

    arm: int
    reward: float
    learner_slot: int
    selection_probability: float
    margin_db: float
    mean: float
    learner_index: int


class FeedbackBuffer(JitStruct):
    """Ring buffer of delayed feedback, with shape (delay + 1, plays + probes).

    By default it has a single record. That is held in scalars, whose stores vectorise.
    """

    is_single_record: CompileTimeConstant[bool]

    def __init__(self, task: Task) -> None:
        shape = task.delay + 1, task.plays + task.probes
        self.is_single_record = shape == (1, 1)
        self.arms = np.full(shape, NO_ARM)
        self.slots, self.learner_indices = np.zeros((2, *shape), np.int64)
        self.rewards, self.probabilities, self.margins_db, self.means = np.zeros((4, *shape))
        self.arm, self.slot, self.learner_index = NO_ARM, 0, 0
        self.reward = self.probability = self.margin_db = self.mean = nan

    def get_buffer_index(self, slot: int) -> int:
        """Return where the feedback of `slot` is written. That of `slot + 1` holds what is due."""
        if self.is_single_record:
            return 0
        return slot % len(self.arms)

    def write_record(self, buffer_index: int, action_index: int, record: FeedbackRecord) -> None:
        """Store the feedback of a slot's play or probe `action_index`."""
        arm, reward, slot, probability, margin_db, mean, learner_index = record
        if self.is_single_record:
            self.arm, self.reward, self.slot, self.probability = arm, reward, slot, probability
            self.margin_db, self.mean, self.learner_index = margin_db, mean, learner_index
        else:
            index = buffer_index, action_index
            self.arms[index], self.rewards[index], self.slots[index] = arm, reward, slot
            self.probabilities[index], self.margins_db[index] = probability, margin_db
            self.means[index], self.learner_indices[index] = mean, learner_index

    def read_record(self, buffer_index: int, action_index: int) -> FeedbackRecord:
        """Return the stored feedback. Its arm is NO_ARM if there is none."""
        if self.is_single_record:
            arm, reward, slot, probability = self.arm, self.reward, self.slot, self.probability
            margin_db, mean, learner_index = self.margin_db, self.mean, self.learner_index
        else:
            index = buffer_index, action_index
            arm, reward, slot = self.arms[index], self.rewards[index], self.slots[index]
            probability, margin_db = self.probabilities[index], self.margins_db[index]
            mean, learner_index = self.means[index], self.learner_indices[index]
        return FeedbackRecord(arm, reward, slot, probability, margin_db, mean, learner_index)

    def discard_arms(self, first_arm: int, stop_arm: int) -> None:
        """Drop the pending feedback of the arms in `range(first_arm, stop_arm)`."""
        for buffer_index in range(self.arms.shape[0]):
            for action_index in range(self.arms.shape[1]):
                if first_arm <= self.arms[buffer_index, action_index] < stop_arm:
                    self.arms[buffer_index, action_index] = NO_ARM
