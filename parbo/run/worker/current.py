"""`report` and `current_trial`, in the objective's own process, in its children, and by hand."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import psutil

from parbo.errors import Pruned
from parbo.record.results import Step, read_step
from parbo.run.worker import processes, relay, variables
from parbo.run.worker.reporting import Reporter
from parbo.run.worker.trial import CurrentTrial, stand_in

_BREAK_IN = signal.SIGURG  # hardly used by others, and harmless when it has no handler
_NOTICING_SECONDS = 1.0  # for an objective to see by itself that its child has ended


@dataclass
class _Running:
    trial: CurrentTrial
    goal: str
    reporter: Reporter
    pid: int = field(default_factory=os.getpid)


# Not a context variable: threads that the objective starts must see it too.
_running: _Running | None = None


def current_trial() -> CurrentTrial:
    """The running trial. Outside one, a stand-in with a new empty folder."""
    if (running := _running_here()) is not None:
        return running.trial
    trial: CurrentTrial
    trial, _ = relay.ask(None) or (stand_in(sys._getframe(1)), "")
    return trial


def report(step: float, value: float) -> None:
    """Record the goal's value so far. Raises `Pruned` when the trial should end.

    Outside a trial it does nothing, so that the objective can also be called by hand.
    """
    if (running := _running_here()) is not None:
        running.reporter.report(*read_step(step, value, running.goal))
    elif parent := relay.ask(None):
        _, goal = parent
        if why_pruned := relay.ask((read_step(step, value, goal), os.getpid())):
            raise Pruned(why_pruned)


@contextmanager
def running(trial: CurrentTrial, goal: str, reporter: Reporter) -> Iterator[None]:
    """Make this the current trial, for this process and for its children."""
    global _running  # noqa: PLW0603
    with ExitStack() as stack:
        stack.enter_context(variables.changed(relay.serve(_answer_child)))
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(_BREAK_IN, _raise_if_pruned)
            stack.callback(signal.signal, _BREAK_IN, previous or signal.SIG_DFL)
        outer, _running = _running, _Running(trial, goal, reporter)
        try:
            yield
        finally:
            _running = outer


def _running_here() -> _Running | None:
    """A fork has a copy of `_running`, but must touch neither Ray nor the journal."""
    running = _running
    return running if running is not None and running.pid == os.getpid() else None


def _answer_child(question: tuple[Step, int] | None) -> tuple[CurrentTrial, str] | str | None:
    """To a step and the child's pid: why it should end, if so. To None: the trial and its goal."""
    if (running := _running) is None:
        return None
    if question is None:
        return running.trial, running.goal
    step, pid = question
    try:
        running.reporter.report(*step, reporter=pid)
    except Pruned as pruned:
        threading.Thread(target=_break_in, args=(running.reporter, pid), daemon=True).start()
        return str(pruned)
    return None


def _break_in(reporter: Reporter, pid: int) -> None:
    """The objective may wait for ever for the result of a child that was pruned."""
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        while reporter.is_open and processes.is_alive(child):  # it may be saving a checkpoint
            time.sleep(0.1)
    time.sleep(_NOTICING_SECONDS)
    if reporter.is_open:
        signal.pthread_kill(threading.main_thread().ident or 0, _BREAK_IN)


def _raise_if_pruned(*_: object) -> None:
    running = _running_here()
    if running is not None and running.reporter.is_open and running.reporter.pruned:
        raise Pruned("the trial is ended early, at a report of its child")
