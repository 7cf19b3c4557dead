"""Predicts each candidate RSU's best beam from the vehicle's reported position."""

from math import inf

import numpy as np

from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.core.task import Task
from v2x_sim.policies.slot_state import NO_ARM, SlotState


def has_predicted_beams(task: Task) -> bool:
    """Return whether the context has position-predicted beams, as a road's has."""
    return "site1_aim" in task.context


class GeometricBeamPredictor(JitStruct):
    """Reads each candidate RSU's predicted arm (`siteN_aim`) and distance (`siteN_distance_m`).

    A learner that vehicles share has the arms of one RSU: the nearest to the vehicle.
    """

    def __init__(self, task: Task) -> None:
        if not has_predicted_beams(task):
            raise ValueError(
                "the policy requires the context feature 'site1_aim', the beam predicted from the"
                " RSU geometry, which only a road has; to learn beams from positions, use fml"
            )
        prefixes = [name.removesuffix("_aim") for name in task.context if name.endswith("_aim")]
        self.beam_feature_indices = np.array([task.feature(f"{prefix}_aim") for prefix in prefixes])
        self.distance_feature_indices = np.array(
            [task.feature(f"{prefix}_distance_m") for prefix in prefixes]
        )
        self.arm_count = task.arms
        self.candidate_count = task.layout.sites

    def predict_arm(self, slot: SlotState, candidate_index: int) -> int:
        """Return a candidate RSU's predicted arm, or NO_ARM if it is unavailable."""
        if self.candidate_count == 1:
            return self.predict_nearest_arm(slot)
        return self.get_available_prediction(slot, candidate_index)

    def predict_nearest_arm(self, slot: SlotState) -> int:
        """Return the predicted arm of the nearest available RSU, or NO_ARM."""
        nearest_arm, min_distance_m = NO_ARM, inf
        for candidate_index in range(len(self.beam_feature_indices)):
            arm = self.get_available_prediction(slot, candidate_index)
            distance_m = slot.context[self.distance_feature_indices[candidate_index]]
            if arm != NO_ARM and 0 < distance_m < min_distance_m:  # an absent RSU has distance 0
                nearest_arm, min_distance_m = arm, distance_m
        return nearest_arm

    def get_available_prediction(self, slot: SlotState, candidate_index: int) -> int:
        """Return the arm in a candidate RSU's context feature, or NO_ARM if it is masked."""
        arm = int(slot.context[self.beam_feature_indices[candidate_index]]) % self.arm_count
        return arm if slot.offers(arm) else NO_ARM


class NullBeamPredictor(JitStruct):
    """Replaces `GeometricBeamPredictor` where the position is not used."""

    def predict_arm(self, slot: SlotState, candidate_index: int) -> int:
        """Return NO_ARM."""
        return NO_ARM
