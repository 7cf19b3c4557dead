"""The interface between a policy and the engine."""

import copy
from math import inf
from typing import Annotated, ClassVar, Self

from pydantic import Field

from v2x_sim.core.constants import NO_ALARM
from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.core.task import Task
from v2x_sim.policies.link_adaptation import LINK_ADAPTATION_DESCRIPTION, LinkAdaptation
from v2x_sim.policies.measurements import BroadcastPattern, MeasurementRequest
from v2x_sim.policies.parameters import Part, is_explicit_parameter, param
from v2x_sim.policies.slot_state import NO_ARM, Feedback, SlotState
from v2x_sim.policies.static_typing import declare_parameters, declare_state

KEEP_DESCRIPTION = "Keep the learned state for the next pass or vehicle."


@declare_parameters(init=False, kw_only=True)
class Policy(Part):
    """The base class of all policies. An instance is one learner; arms are 0-based indices.

    In each slot the engine calls `prepare`, then `pick`. If that returns NO_ARM, it plays the
    available arm with the highest `score`, and breaks ties at random. Feedback goes to `update`.
    A subclass overrides any of the methods from `start` to `observe_wide_measurement`.
    """

    name: ClassVar[str]
    """The name of a built-in policy in study files."""
    draws: ClassVar[bool] = False
    """If True, scores are sampling weights: the engine draws an arm in proportion to them."""
    supports_multiple_plays: ClassVar[bool] = False
    """If True, the policy can play several arms in a slot."""
    uses_probes: ClassVar[bool] = False
    """If True, its next choices in a slot are probed, where the scenario allows probes."""
    requires_bounded_rewards: ClassVar[bool] = False
    """If True, the policy requires rewards in [0, 1]."""
    lockstep: ClassVar[bool] = True
    """Vectorise across learners. Set it to False if the policy's own loops dominate its time."""

    keep: bool = param(False, KEEP_DESCRIPTION, title="state kept between episodes")
    context: dict[str, Annotated[float, Field(gt=0)]] = param(
        {},
        "The bin width of each context feature. Each bin has a separate learner.",
        title="context bin widths",
    )
    link_adaptation: LinkAdaptation = param(
        LinkAdaptation(), LINK_ADAPTATION_DESCRIPTION, title="link adaptation"
    )

    arms: int = declare_state()
    """The number of arms. The engine sets it before `start`."""
    slot: SlotState = declare_state()
    """The current slot's number, action mask, context and random numbers."""
    broadcast_pattern: BroadcastPattern | None = declare_state()
    """The beams that RSUs transmit periodically for this policy. Only `start` may set it."""

    def start(self, task: Task) -> None:
        """Create the state, in ordinary Python. Raise ValueError to reject the task."""

    def prepare(self) -> None:
        """Compute the values that all of this slot's scores share."""

    def pick(self) -> int:
        """Return an available arm to play regardless of the scores, or NO_ARM."""
        return NO_ARM

    def score(self, arm: int) -> float:
        """Return an available arm's score, or its sampling weight if `draws` is True."""
        return 0.0

    def ceiling(self, arm: int) -> float:
        """Return a cheap upper bound on `score(arm)`, to skip arms that cannot score highest."""
        return inf

    def rank_arm(self, arm: int) -> float:
        """Return a value that orders the available arms after the played one, highest first.

        It is called only for the metric `top_k_accuracy`, and must not change the state.
        """
        return self.score(arm)

    def update(self, feedback: Feedback) -> None:
        """Learn from the feedback of one play."""

    def forget(self, arm: int) -> None:
        """Reset an arm's state, after a change point or when it is remapped to another link."""

    def welcome(self) -> None:
        """Start a pass or vehicle. With `keep`, reset the state specific to the previous one."""

    def select_measurements(self, request: MeasurementRequest) -> None:
        """Add to `request` the beams to measure for this vehicle. The engine charges the airtime.

        It is called in each slot before `prepare`, once the reports that are due are observed.
        """

    def observe_measurement(self, arm: int, margin_db: float) -> None:
        """Receive a broadcast or requested measurement, in dB above `Task.threshold_db`.

        With several rates, `arm` is the beam's arm at the lowest rate.
        """

    def observe_wide_measurement(self, arm: int, margin_db: float) -> None:
        """Receive the measurement of a wide beam. `arm` is the first of the arms that it covers."""

    # The engine calls the methods below. Base classes such as `Index` override them, so that
    # their subclasses can override the methods above without calling super(). The prefix
    # `dispatch_` leaves names such as `reset_arm` and `end_slot` free for users' own members.

    def create_learner(self, task: Task) -> Self:
        """Return a started copy of the policy, or raise ValueError for an unsupported task."""
        validate_task(self, task)
        link_adaptation = self.link_adaptation.create_adapter(task)
        task = self.link_adaptation.get_policy_task(task)
        learner = copy.deepcopy(self)
        learner.link_adaptation = LinkAdaptation()
        learner.arms = task.arms
        learner.slot, learner.broadcast_pattern = SlotState(), None
        for component in (*vars(learner).values(), learner):
            if isinstance(component, JitStruct) and hasattr(component, "start"):
                component.start(task)
        learner.link_adaptation = link_adaptation
        validate_broadcast_pattern(learner, task)
        return learner

    def dispatch_slot_start(self) -> None:
        """Prepare the slot's decision, once its action mask and context are set."""
        self.prepare()

    def dispatch_slot_end(self) -> None:
        """Advance the slot number. It is called in every slot, before any feedback is delivered."""
        self.slot.number += 1

    def dispatch_feedback(self, feedback: Feedback) -> int:
        """Learn from `feedback`. Returns NO_ALARM, ARM_RESTARTED, ALL_RESTARTED or IGNORED."""
        self.update(feedback)
        return NO_ALARM

    def dispatch_arm_reset(self, arm: int) -> None:
        """Reset all of the state of `arm`, including any that a base class holds."""
        self.forget(arm)


def _overrides_hook(policy: Policy, name: str) -> bool:
    """The default hooks are those of the class with `create_learner`: this one or `BatchPolicy`."""
    interface = next(cls for cls in type(policy).__mro__ if "create_learner" in vars(cls))
    return getattr(type(policy), name) is not getattr(interface, name)


def requests_measurements(policy: Policy) -> bool:
    """Return whether `policy` can request measurements for one vehicle."""
    return _overrides_hook(policy, "select_measurements")


def uses_measurements(policy: Policy) -> bool:
    """Return whether `policy` reads measurements, broadcast or requested."""
    hooks = "observe_measurement", "observe_wide_measurement"
    return any(_overrides_hook(policy, name) for name in hooks)


def validate_broadcast_pattern(learner: Policy, task: Task) -> None:
    """Raise ValueError unless a started policy's measurements can be served, and are read."""
    class_name, pattern = type(learner).__name__, learner.broadcast_pattern
    if pattern is not None and not isinstance(pattern, BroadcastPattern):
        raise ValueError(f"{class_name}.broadcast_pattern is {pattern!r}; use a BroadcastPattern")
    if pattern or requests_measurements(learner):
        if not uses_measurements(learner):
            raise ValueError(
                f"{class_name} would pay for measurements that it never reads; define"
                " observe_measurement"
            )
    elif uses_measurements(learner):
        raise ValueError(
            f"{class_name}.observe_measurement is never called; define select_measurements, or set"
            " self.broadcast_pattern in start"
        )
    if pattern:
        task.get_slot_ms()  # raises MissingClockError
        pattern.build_masks(task)


def validate_task(policy: Policy, task: Task) -> None:
    """Raise ValueError if the flags or the context bins of `policy` rule out `task`."""
    class_name = type(policy).__name__
    if policy.requires_bounded_rewards and task.noise is not None:
        raise ValueError(
            f"{class_name} requires rewards in [0, 1], but Gaussian rewards (standard deviation"
            f" {task.noise:g}) are unbounded; use Bernoulli rewards, or another policy"
        )
    if task.plays > 1 and not policy.supports_multiple_plays:
        raise ValueError(
            f"{class_name} plays one arm per slot, but plays={task.plays}; set plays = 1, or use an"
            " index policy"
        )
    if uses_measurements(policy) and task.threshold_db is None:
        raise ValueError(
            f"{class_name} requires power measurements, but the arms have no signal levels"
            " (threshold_db is None); use a trace in dB, or a road"
        )
    if not task.rate_thresholds_db and is_explicit_parameter(policy, "link_adaptation"):
        raise ValueError(
            "link_adaptation requires the SNR threshold of each rate, which this scenario does not"
            " have; remove link_adaptation, or use a road or a new export of one"
        )
    for feature_name in policy.context:
        task.feature(feature_name)  # raises ValueError for an unknown feature
