"""Trials as Ray tasks: starting or joining Ray, shipping the objective, dispatch."""
