"""Runs a sweep as a job of Slurm, Ray or KubeRay. `parbo status` loads this, so it starts light."""
