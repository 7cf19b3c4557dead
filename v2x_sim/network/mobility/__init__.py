"""Connection state, handover and beam-failure recovery."""
