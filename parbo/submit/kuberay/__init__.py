"""KubeRay: a sweep as a RayJob, with a Ray cluster of its own and the study on a volume."""
