"""Executors run trials for the driver, and are its only source of time.
They may import `run.worker`, `run.interrupts`, `record` and what lies below that.
"""
