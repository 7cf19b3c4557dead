"""Closed-loop network simulation: packet queues, scheduling, interference and handover."""
