"""Keeps workers busy on a study: the driver, its limits, its commands and its failure policy.
It may import `study` and what lies below that.
"""
