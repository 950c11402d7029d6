import statistics

import pytest

from parbo import Study
from parbo.options import RunOptions
from parbo.run.driver import Driver
from parbo.run.executors.simulated import SimulatedExecutor
from tests.support import PLANE


def seconds_of_trials(seed, **limits):
    """The loss depends on x alone, and the time on y alone."""
    study = Study(PLANE, seed=seed)
    executor = SimulatedExecutor(lambda p: (abs(p["x"] - 0.3), 10 ** (1 + p["y"])), workers=2)
    Driver(study, executor, RunOptions(time_limit=300, workers=2, patience=20, **limits)).run()
    return [t.ended - t.started for t in study.trials[8:] if t.state == "done"]


@pytest.mark.slow
def test_cheap_points_come_first_when_the_budget_is_time():
    timed = [s for seed in range(4) for s in seconds_of_trials(seed)]
    counted = [s for seed in range(4) for s in seconds_of_trials(seed, trials=1000)]
    assert statistics.median(timed) < statistics.median(counted) / 2
