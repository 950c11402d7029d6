import pytest


@pytest.mark.extended
def test_a_kill_by_the_memory_monitor_fails_the_trial_and_prints_nothing(write, python):
    script = """
        import time, parbo
        try:
            parbo.minimize(lambda params: time.sleep(200), {"x": parbo.Float(0, 1)}, trials=1)
        except parbo.RunFailed as error:
            print(error.study.trials[0].error)
        """
    # Any machine is over this threshold, so that no memory need be filled.
    monitor = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "4000"}
    out, _ = python(write("run.py", script), **monitor)
    assert out == "out of memory: killed by Ray's memory monitor\n"
