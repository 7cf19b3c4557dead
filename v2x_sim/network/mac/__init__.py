"""Packet queues, service requirements and the scheduler."""
