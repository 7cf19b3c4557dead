"""Types and functions that policies, worlds and the engine share."""
