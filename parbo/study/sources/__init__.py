"""Reads earlier results, from a study's folder or a CSV file, for `warm_start` and `learn_from`.
It may import `record` and `space`.
"""
