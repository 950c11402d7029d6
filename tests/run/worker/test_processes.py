import signal
import subprocess
import sys

from parbo.run.worker import processes
from tests.support import is_gone


def start_family(trap):
    script = f"trap {trap} TERM; sleep 1000 & echo $!; while :; do sleep 0.02; done"
    parent = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE)
    return parent, int(parent.stdout.readline())


def test_a_tree_may_end_by_itself_within_the_grace():
    parent, child = start_family("'exit 3'")
    processes.end_tree(parent.pid, grace=60)
    assert (parent.wait(), is_gone(child)) == (3, True)


def test_a_tree_that_ignores_sigterm_is_killed_and_no_other_process():
    parent, child = start_family("''")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        processes.end_tree(parent.pid, grace=0.05)
        assert (parent.wait(), is_gone(child), other.poll()) == (-signal.SIGKILL, True, None)
        other.communicate(b"\n")
