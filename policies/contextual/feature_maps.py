"""The feature maps of LinUCB.

A feature map holds one feature `vector`, which `read_context` and then `set_arm` fill. Its
`model_indices`, with shape (arm,), say which arms share a regression model.
"""

from math import isnan

import numpy as np

from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.core.task import Task
from v2x_sim.policies.beam.arm_graph import COLUMN, RATE, RECEIVE_BEAM, ROW, ArmGraph
from v2x_sim.policies.beam.beam_prediction import GeometricBeamPredictor
from v2x_sim.policies.slot_state import NO_ARM, SlotState

DEFAULT_SCALES = {"m": 10.0, "mps": 30.0, "deg": 360.0, "db": 10.0}
"""A feature's divisor, by the unit suffix of its name. Other features are not scaled."""
HAT_COUNT = 9
"""The number of hat (triangular) basis functions, centred on the predicted beam."""
HAT_SPACING_BEAMS = 2


class ScaledFeatures(JitStruct):
    """One model per arm, with an intercept and the scaled context features.

    A feature in metres is relative to its first observed value.

    Args:
        task: Defines the arms and the context features.
        scales: The divisor of each feature to use. If empty, all features, by `DEFAULT_SCALES`.
    """

    def __init__(self, task: Task, scales: dict[str, float]) -> None:
        scales = scales or {
            name: DEFAULT_SCALES.get(name.split("_")[-1], 1.0) for name in task.context
        }
        self.feature_indices = np.array([task.feature(name) for name in scales], np.int64)
        self.scales = np.array(list(scales.values()), np.float64)
        self.is_length = np.array([name.endswith("_m") for name in scales], np.int64)
        self.origin = np.full(len(scales), np.nan)
        self.vector = np.ones(1 + len(scales))
        self.model_indices = np.arange(task.arms)

    def read_context(self, slot: SlotState) -> None:
        """Set `vector` from `slot.context`."""
        for index in range(len(self.feature_indices)):
            value = slot.context[self.feature_indices[index]]
            if isnan(self.origin[index]):
                self.origin[index] = value if self.is_length[index] else 0.0
            self.vector[1 + index] = (value - self.origin[index]) / self.scales[index]

    def set_arm(self, arm: int) -> None:
        """Leave `vector` unchanged: all arms have the same features."""


class BeamOffsetFeatures(JitStruct):
    """One model per candidate RSU and rate, with an intercept and hat functions of the beam offset.

    The offset is from the position-predicted beam, so a model learns the main lobe and the current
    position error for all beams at once. The features halve per row or receive beam of offset.
    """

    def __init__(self, task: Task) -> None:
        self.predictor = GeometricBeamPredictor(task)
        self.arm_graph = ArmGraph(task)
        self.predicted_arms = np.full(task.layout.sites, NO_ARM)
        self.vector = np.ones(1 + HAT_COUNT)
        self.model_indices = np.arange(task.arms) // self.arm_graph.strides[RATE]

    def read_context(self, slot: SlotState) -> None:
        """Predict each candidate RSU's arm from `slot.context`."""
        for candidate_index in range(len(self.predicted_arms)):
            self.predicted_arms[candidate_index] = self.predictor.predict_arm(slot, candidate_index)

    def set_arm(self, arm: int) -> None:
        """Set `vector` to the features of `arm`."""
        graph = self.arm_graph
        predicted_arm = self.predicted_arms[graph.get_candidate_index(arm)]
        row_distance = abs(graph.get_offset(predicted_arm, arm, ROW))
        receive_beam_distance = abs(graph.get_offset(predicted_arm, arm, RECEIVE_BEAM))
        height = 0.5 ** (row_distance + receive_beam_distance) if predicted_arm != NO_ARM else 0.0
        peak = HAT_COUNT // 2 + graph.get_offset(predicted_arm, arm, COLUMN) / HAT_SPACING_BEAMS
        for hat_index in range(HAT_COUNT):
            self.vector[1 + hat_index] = height * max(0.0, 1 - abs(hat_index - peak))
