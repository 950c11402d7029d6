"""Sends a sweep to Slurm, Ray Jobs or KubeRay, and follows the job.
It may import `sweep` and what lies below that.
"""
