"""Generated and imported vehicle trajectories, and the process that runs them."""
