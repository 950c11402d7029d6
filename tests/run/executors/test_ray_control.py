"""What the driver may ask of the Ray executor besides running a trial."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import parbo
from parbo.run.executors.protocol import Attempt, Started
from parbo.run.executors.ray.executor import RayExecutor
from parbo.run.executors.ray.shipping import pack
from tests.support import is_gone, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("joined_ray")]


@contextmanager
def executor_of(objective):
    history = parbo.Study({"x": parbo.Float(0, 1)}).history
    executor = RayExecutor(history, Path.cwd(), {"cpu": 1}, None)
    with executor.open(pack(objective, history.space)):
        yield executor


def submit(executor, number, **options):
    executor.submit(attempt := Attempt(number, {"x": 0.5}, 0, f"t{number}", **options))
    return attempt


def next_news(executor):
    news = []
    wait_until(lambda: news.extend(executor.wait(1, lambda *_: True)) or news)
    return news


def outcome_of(executor, attempt):
    """Fails on any word of another attempt."""
    while True:
        for about, news in next_news(executor):
            assert about is attempt
            if not isinstance(news, Started):
                return news


def test_a_cancelled_attempt_ends_with_its_children_and_is_not_heard_of_again():
    def objective(params):
        if parbo.current_trial().id == 0:
            child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
            Path("draft").write_text(f"{os.getpid()} {child.pid}")
            os.rename("draft", "pids")
            child.wait()
        return 1

    with executor_of(objective) as executor:
        attempt = submit(executor, 0)
        wait_until(Path("pids").exists)
        executor.cancel(attempt)
        executor.cancel(submit(executor, 1))
        wait_until(lambda: all(is_gone(int(pid)) for pid in Path("pids").read_text().split()))
        assert outcome_of(executor, submit(executor, 2)).metrics == {"value": 1}
    assert os.listdir("t0") == ["output.log"]


@pytest.mark.extended
def test_a_cancel_that_lands_as_its_trial_ends_harms_no_other():
    def objective(params):
        while not (parbo.current_trial().folder / "end").exists():
            time.sleep(0.001)
        return 1

    with executor_of(objective) as executor:
        for number in range(0, 16, 2):
            first = submit(executor, number)
            next_news(executor)
            Path(f"t{number + 1}").mkdir()
            Path(f"t{number + 1}/end").touch()
            Path(f"t{number}/end").touch()
            time.sleep(number / 4000)
            executor.cancel(first)
            assert outcome_of(executor, submit(executor, number + 1)).succeeded


def test_a_host_that_is_set_aside_runs_only_what_is_pinned_to_it():
    here = socket.gethostname()
    with executor_of(lambda params: 1) as executor:
        executor.set_aside({here})
        assert (executor.capacity(1), executor.hosts()) == (0, {here})
        submit(executor, 0)
        assert outcome_of(executor, submit(executor, 1, node=here)).succeeded
        assert outcome_of(executor, submit(executor, 2, node="gone")).lost
        executor.set_aside(set())
        assert executor.capacity(1) == 4
    assert not Path("t0").exists()
