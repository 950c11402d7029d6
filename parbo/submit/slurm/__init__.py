"""Slurm: the batch script, the queue, and Ray inside an allocation."""
