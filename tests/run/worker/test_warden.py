import signal
from pathlib import Path

import psutil
import pytest

from tests.support import is_gone, wait_until

pytestmark = pytest.mark.slow

# The first process stands for Ray's node, and its fork for a worker.
NODE = """
import os, pathlib, time
from parbo.run.worker.warden import Warden
if os.fork():
    time.sleep(1000)
warden = Warden()
if not (hidden := os.fork()):
    os.setsid()
    time.sleep(1000)
print(os.getpid(), hidden, flush=True)
warden.allow(1, pathlib.Path("report").absolute())
time.sleep(1000)
"""


def test_a_suspended_job_uses_up_no_time_and_a_timeout_ends_even_a_hidden_fork(start):
    node = start("-c", NODE)
    worker, hidden = map(int, node.stdout.readline().split())
    job = [psutil.Process(node.pid), psutil.Process(worker)]
    for process in job:
        process.send_signal(signal.SIGSTOP)
    with pytest.raises(psutil.TimeoutExpired):
        job[0].wait(2.5)
    was_timed_out = Path("report").exists()
    for process in job:
        process.send_signal(signal.SIGCONT)
    wait_until(lambda: is_gone(worker) and is_gone(hidden))
    assert (was_timed_out, Path("report").read_text()) == (False, "Timeout\n")
