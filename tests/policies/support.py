"""Helpers that drive a policy directly, without the engine."""

from v2x_sim.policies import ArmLayout, Task

ROAD_FEATURES = ("site1_distance_m", "site1_aim", "site2_distance_m", "site2_aim")
TWO_RSU_LAYOUT = ArmLayout(sites=2, columns=12)


def start_policy(policy, arm_count, **task_fields):
    task = Task(names=("",) * arm_count, horizon=100, masked=True, **task_fields)
    return policy.create_learner(task)


def begin_slot(learner, context):
    learner.slot.context[:] = context
    learner.dispatch_slot_start()
