"""Trials in, params out: samplers, hints, pruning and estimates.
It may import `record` and what lies below that.
"""
