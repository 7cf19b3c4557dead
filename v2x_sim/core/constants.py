"""Integer codes that policies, the engine and the metric accumulators exchange."""

NO_ARM = -1
"""An arm index that refers to no arm."""

IGNORED, NO_ALARM, ARM_RESTARTED, ALL_RESTARTED = range(4)
"""The results of `Policy.dispatch_feedback`: the feedback was discarded, raised no alarm, or raised
an alarm that reset the statistics of its arm or of all arms."""
