"""Ray's Jobs API: a sweep as a job on a running cluster, sent from outside it."""
