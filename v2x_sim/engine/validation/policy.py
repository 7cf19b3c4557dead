"""Rejects a policy in which the engine would ignore something that its author wrote."""

import inspect
from collections.abc import Collection

from v2x_sim.compiler import jit
from v2x_sim.core.jit_struct import JitStruct, iter_structs
from v2x_sim.engine.oracles import BestFixed, Oracle
from v2x_sim.engine.validation.randomness import validate_random_sources
from v2x_sim.engine.validation.reachability import (
    find_reachable_code,
    is_builtin_class,
    list_user_classes,
)
from v2x_sim.engine.validation.spelling import find_unused_attributes, validate_spelling
from v2x_sim.errors import InputError
from v2x_sim.policies import Detector, Index, Memory, Part, Policy
from v2x_sim.policies.parameters import get_parameter_names

_SELECTION_PREFIXES = "select", "choose", "choice", "index", "pull", "get_action"
_MEMORY_CLASS_NAMES = {"discount": "Discounted", "window": "Windowed"}
_CLASS_FLAGS = (
    "draws",
    "supports_multiple_plays",
    "uses_probes",
    "requires_bounded_rewards",
    "lockstep",
)
_SETUP_METHODS = {"start", "create_learner"}
_RENAMED_MEMBERS: dict[type, dict[str, str]] = {
    Policy: {
        "ranks": "supports_multiple_plays",
        "probes": "uses_probes",
        "bounded": "requires_bounded_rewards",
        "open_slot": "dispatch_slot_start",
        "close_slot": "dispatch_slot_end",
        "receive": "dispatch_feedback",
        "drop": "dispatch_arm_reset",
    },
    Index: {"tries_first": "plays_untried_first"},
    Memory: {
        "refresh": "refresh_width",
        "tick": "advance_slot",
        "add": "add_reward",
        "forget": "forget_arm",
        "change": "add_weighted_reward",
        "clear": "clear_arm",
    },
    Detector: {
        "watches": "is_enabled",
        "scheduled": "explores_by_schedule",
        "alarms": "detect_change",
        "reset": "reset_arm",
        "explored": "select_forced_arm",
    },
}
"""By base class, the overridable members of version 0.1.0 and their current names."""


def validate_policy(policy: Policy, learner: Policy) -> None:
    """Raise InputError for a misspelled or ineffective override, or for unseeded randomness.

    Args:
        policy: The policy as the user made it.
        learner: The result of `policy.create_learner`, which also holds the parts made in `start`.
    """
    if isinstance(policy, Oracle | BestFixed) and policy.link_adaptation.is_enabled:
        raise InputError(f"{policy.name} selects its own rates; remove link_adaptation")
    values = [value for struct in iter_structs(learner) for value in vars(struct).values()]
    used_names = _validate_classes(tuple(dict.fromkeys(map(type, (policy, learner, *values)))))
    validate_instance_attributes(policy, used_names)
    for flag in _CLASS_FLAGS:
        if isinstance(value := getattr(learner, flag), bool) and value != getattr(policy, flag):
            raise InputError(
                f"start sets self.{flag} = {value!r}, but the engine reads {flag} from the class;"
                " set it in the class body, or rename your attribute"
            )


def validate_instance_attributes(part: Part, used_names: Collection[str] = ()) -> None:
    """Raise InputError if an attribute that is not a parameter was assigned to an unstarted part.

    Args:
        part: Its parameters that are parts are checked too.
        used_names: Further attribute names to accept.
    """
    cls, parameter_names = type(part), get_parameter_names(type(part))
    for name, value in vars(part).items() if cls.__init__ is Part.__init__ else ():
        if name in parameter_names and isinstance(value, Part):
            validate_instance_attributes(value, used_names)
        elif not (name in parameter_names or name in used_names or name.startswith("_")):
            raise InputError(
                f"{name} was assigned to a {cls.__name__}, but is not one of its parameters, and"
                f" would be ignored; set one of: {', '.join(parameter_names)}"
            )


@jit.cache_until_refresh
def _validate_classes(classes: tuple[type, ...]) -> set[str]:
    """Check the classes of a learner's values, and return the names that users' methods use."""
    part_classes = [
        cls for cls in classes if issubclass(cls, JitStruct) and not is_builtin_class(cls)
    ]
    for cls in part_classes:
        _reject_replaced_hooks(cls)
    unused_attributes = find_unused_attributes(part_classes)
    validate_spelling(unused_attributes)
    for cls, base, name in unused_attributes:
        if hint := _find_hint(cls, name):
            raise InputError(f"{base.__name__}.{name} is never used; {hint}")
    for cls in part_classes:
        _validate_overrides(cls)
    owners = [base for cls in part_classes for base in list_user_classes(cls)]
    bases = {base for cls in part_classes for base in cls.__mro__ if is_builtin_class(base)}
    hook_names = {name for base in bases for name in vars(base)}
    slot_code = find_reachable_code(owners, hook_names - _SETUP_METHODS)
    validate_random_sources(slot_code.references)
    if "broadcast_pattern" in slot_code.names:
        raise InputError(
            "broadcast_pattern is used outside start, but it is fixed for all vehicles; to adapt"
            " the measurements to one vehicle, define select_measurements"
        )
    used_names = find_reachable_code(owners, hook_names | _SETUP_METHODS).names
    for cls in part_classes:
        _validate_renamed_members(cls, used_names)
    return used_names


def _reject_replaced_hooks(cls: type) -> None:
    """Reject the measurement hooks of version 0.1.0, with which a policy set its own price."""
    for name in ("sweeps", "hear", "overhead") if issubclass(cls, Policy) else ():
        if inspect.isfunction(getattr(cls, name, None)):
            raise InputError(
                f"{cls.__name__}.{name} is no longer called, because the engine prices"
                " measurements; replace sweeps with self.broadcast_pattern ="
                " BroadcastPattern(period_ms) in start, or with select_measurements(self, request);"
                " rename hear to observe_measurement; and delete overhead"
            )


def _validate_renamed_members(cls: type, used_names: set[str]) -> None:
    """Reject an override of a member that has been renamed, since nothing would call it."""
    defined_names = {name for base in list_user_classes(cls) for name in vars(base)}
    for base in cls.__mro__:
        for old_name, new_name in _RENAMED_MEMBERS.get(base, {}).items():
            if old_name in defined_names - used_names and new_name not in defined_names:
                raise InputError(
                    f"{cls.__name__}.{old_name} is never used, because {base.__name__}.{old_name}"
                    f" has been renamed; rename it to {new_name}"
                )


def _overrides_any(cls: type, base: type, *names: str) -> bool:
    return any(getattr(cls, name) is not getattr(base, name) for name in names)


def _find_hint(cls: type, name: str) -> str | None:
    """Recognise an unused attribute that follows another library's protocol, or a study's keys."""
    if not issubclass(cls, Policy):
        return None
    if not inspect.isfunction(value := getattr(cls, name, None)):
        if issubclass(cls, Index) and name in _MEMORY_CLASS_NAMES:
            return f"write memory = {_MEMORY_CLASS_NAMES[name]}(...) in the class"
        return None
    takes_feedback = inspect.signature(value).parameters.keys() & {"feedback", "reward"}
    if takes_feedback and not _overrides_any(cls, Policy, "update", "dispatch_feedback"):
        return "feedback goes to update(self, feedback), so define that"
    if name.startswith(_SELECTION_PREFIXES) and not _overrides_any(cls, Policy, "pick", "score"):
        return "define pick(self) or score(self, arm), or subclass Index and define index"
    return None


def _validate_overrides(cls: type) -> None:
    if issubclass(cls, Oracle | BestFixed):
        raise InputError(
            f"{cls.__name__} subclasses an oracle, which is part of the engine; subclass Policy"
        )
    if issubclass(cls, Policy) and _overrides_any(cls, Policy, "create_learner"):
        raise InputError(
            f"{cls.__name__}.create_learner would replace the method with which the engine starts"
            " a policy; rename it, and create the state in start"
        )
    if (
        issubclass(cls, Detector)
        and _overrides_any(cls, Detector, "detect_change")
        and not cls.is_enabled
    ):
        raise InputError(
            f"{cls.__name__} defines detect_change with is_enabled = False, so its alarms would"
            " not be counted and reset_arm would not be called; set is_enabled = True in the class"
        )
