"""The experts of Exp4 that map the context to one advised arm."""

import numpy as np

from v2x_sim.core.fast_math import round_to_nearest
from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.core.task import Task
from v2x_sim.policies.beam.arm_graph import COLUMN, ArmGraph
from v2x_sim.policies.beam.beam_prediction import GeometricBeamPredictor
from v2x_sim.policies.slot_state import NO_ARM, SlotState

INTERCEPT_KEY = "constant"


class LinearExperts(JitStruct):
    """Experts whose advised arm index is a linear function of the context, rounded.

    Args:
        task: Defines the arms and the context features.
        rules: For each expert, its weights by feature name, and its intercept under "constant".
    """

    def __init__(self, task: Task, rules: list[dict[str, float]]) -> None:
        self.expert_count = len(rules)
        self.last_arm = task.arms - 1
        self.intercepts = np.array([rule.get(INTERCEPT_KEY, 0.0) for rule in rules], np.float64)
        self.weights = np.zeros((len(rules), len(task.context)))
        for expert_index, rule in enumerate(rules):
            for feature_name in rule.keys() - {INTERCEPT_KEY}:
                self.weights[expert_index, task.feature(feature_name)] = rule[feature_name]

    def advise_arm(self, slot: SlotState, expert_index: int) -> int:
        """Return the expert's arm for `slot.context`, clipped to the range of arm indices."""
        weighted_sum = self.intercepts[expert_index]
        for feature_index in range(len(slot.context)):
            weighted_sum += self.weights[expert_index, feature_index] * slot.context[feature_index]
        return round_to_nearest(min(max(weighted_sum, 0), self.last_arm))


class BeamOffsetExperts(JitStruct):
    """One expert for each candidate RSU and each offset from its position-predicted beam.

    Args:
        task: A road's task.
        max_offset: The offsets run from −max_offset to max_offset, in beams.
    """

    def __init__(self, task: Task, max_offset: int) -> None:
        self.predictor = GeometricBeamPredictor(task)
        self.arm_graph = ArmGraph(task)
        self.max_offset = max_offset
        self.expert_count = task.layout.sites * (2 * max_offset + 1)

    def advise_arm(self, slot: SlotState, expert_index: int) -> int:
        """Return the expert's arm, or NO_ARM if its RSU is unavailable.

        An offset beyond the edge of the codebook falls back to the predicted beam.
        """
        candidate_index, offset_index = divmod(expert_index, 2 * self.max_offset + 1)
        predicted_arm = self.predictor.predict_arm(slot, candidate_index)
        if predicted_arm == NO_ARM:
            return NO_ARM
        shifted_arm = self.arm_graph.shift_arm(
            predicted_arm, COLUMN, offset_index - self.max_offset
        )
        return predicted_arm if shifted_arm == NO_ARM else shifted_arm
