"""Trials as Ray tasks: starting or joining Ray, shipping the objective, dispatch."""

FIXED_CLUSTER = "PARBO_FIXED_CLUSTER"  # set in the environment where no node will ever be added
