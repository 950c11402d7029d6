"""The body of a trial's Ray task: its folder, its log, its timeout and its crash report."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from parbo.record.results import Step
from parbo.run.worker import leftovers, variables
from parbo.run.worker.evaluation import LOG_NAME, Outcome, evaluate, failure
from parbo.run.worker.payload import Payload, Work
from parbo.run.worker.reporting import Send
from parbo.run.worker.trial import CurrentTrial, Node
from parbo.run.worker.warden import SHOW_STACK, Warden

TERMINATED = "its process got SIGTERM"

_MOST_LOG_BYTES = 10 * 2**20  # it passes through the driver's memory
_SLURM_SIGNAL_SECONDS = 2.0  # Slurm signals a job's processes one after the other
_IMPORT_SECONDS = 600.0  # the least that a worker gets to load the objective, whatever the timeout


@dataclass(frozen=True)
class Run:
    """What is the same for every trial of a run."""

    id: str
    required: tuple[str, ...]  # metrics
    trials_folder: Path
    timeout: float | None
    threads: int | None
    nodes: int


@dataclass(frozen=True)
class Order:
    """What one task is to do: an attempt at a trial, or one node's part of it."""

    key: int  # counts the run's attempts
    trial_id: int
    seed: int
    searched: dict[str, Any]
    folder: str
    fresh_starts: int
    node: Node | None = None  # the first part finds its own


@dataclass(frozen=True)
class Place:
    """Where and when a task began."""

    at: float
    host: str
    pid: int
    token: str  # in the environment of its worker's children
    trial: CurrentTrial
    shared: bool  # whether the driver sees the trial's folder too
    crash_report: Path

    @property
    def log(self) -> Path:
        return self.trial.folder / log_name(self.trial.node.rank)


def log_name(rank: int) -> str:
    return f"output.{rank}.log" if rank else LOG_NAME


def crash_name(run: Run, key: int, rank: int) -> str:
    return f".crash-{run.id}-{key}-{rank}"


@cache
def _warden() -> Warden:
    with open(os.devnull, "rb") as nothing:  # reading the terminal would stop the worker
        os.dup2(nothing.fileno(), 0)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))  # see `_crash_report`
    return Warden()


def begin(run: Run, order: Order, address: str) -> Place:
    """Make the trial's folder on this node, whose address is `address`."""
    shared = run.trials_folder.is_dir()
    folder = run.trials_folder / order.folder
    if not shared:
        name = f"{order.folder}.{order.fresh_starts}" if order.fresh_starts else order.folder
        folder = Path(tempfile.gettempdir(), f"parbo-{run.id}", name)
        folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    node = order.node or (Node.leading(run.nodes, address) if run.nodes > 1 else Node.leading())
    trial = CurrentTrial(order.trial_id, order.seed, folder, node)
    host, report = socket.gethostname(), folder / crash_name(run, order.key, node.rank)
    return Place(time.time(), host, os.getpid(), _warden().token, trial, shared, report)


class _Loaded:
    """The work of the latest run. A worker may serve one run after another."""

    work: Work

    def __init__(self) -> None:
        self._run_id = ""
        self._undo = ExitStack()
        self._modules = 0

    def load(
        self, run: Run, order: Order, place: Place, fetch: Callable[[], Payload]
    ) -> Outcome | None:
        """Make `work` this run's. Gives an outcome only if that fails."""
        if self._run_id == run.id:
            return None
        payload, self._run_id, self._modules = fetch(), "", 0
        self._undo.close()
        gc.unfreeze()
        self._undo.enter_context(variables.changed(leftovers.marker_with(run.id)))
        try:
            with _limited(run.timeout and max(run.timeout, _IMPORT_SECONDS), place):
                # The first worker keeps the script's streams, so it draws as the script would.
                self.work = payload.open(self._undo, order.seed if order.key else None)
        except (Exception, SystemExit) as error:
            return failure(error)
        self._run_id = run.id
        if run.threads:  # libraries that are loaded already have read OMP_NUM_THREADS
            threadpool_limits(run.threads)
        self.freeze_imports()
        return None

    def freeze_imports(self) -> None:
        """Keep libraries out of later collections, which then take milliseconds even with torch."""
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            gc.collect()
            gc.freeze()


_loaded = _Loaded()


def perform(
    run: Run, order: Order, place: Place, fetch: Callable[[], Payload], send: Send
) -> Outcome:
    """Evaluate the trial, with its output in its log."""
    with _output_to(place.log), _crash_report(place.crash_report) as was_terminated:
        outcome = _loaded.load(run, order, place, fetch) or _evaluate(run, order, place, send)
        if outcome.error:
            with suppress(OSError, ValueError):
                print(outcome.error, file=sys.stderr)
            if "SLURM_JOB_ID" in os.environ:
                # Slurm may be ending the job, and have reached the objective's children first.
                time.sleep(_SLURM_SIGNAL_SECONDS)
        # An objective that handles SIGTERM itself may return a model that is half trained.
        return Outcome.failed(time.time(), "lost", TERMINATED) if was_terminated() else outcome


def _evaluate(run: Run, order: Order, place: Place, send: Send) -> Outcome:
    work, is_first = _loaded.work, place.trial.node.rank == 0

    def send_off_the_clock(steps: list[Step]) -> bool | None:
        """A slow driver is no fault of the trial. Only the first node's steps count."""
        _warden().count(False)
        try:
            return send(steps) if is_first else True
        finally:
            _warden().count(True)

    def objective(params: dict[str, Any]) -> object:
        work.objective(params)
        return dict.fromkeys(run.required, 0.0)  # nor does another node's result count

    with _limited(run.timeout, place):
        outcome = evaluate(
            work.objective if is_first else objective,
            work.params(order.searched),
            run.required,
            place.trial,
            send_off_the_clock,
        )
    _loaded.freeze_imports()
    return outcome


@contextmanager
def _limited(seconds: float | None, place: Place) -> Iterator[None]:
    _warden().allow(seconds, place.crash_report)
    try:
        yield
    finally:
        _warden().allow(None, place.crash_report)


def collect_log(place: Place) -> bytes:
    """The end of a log that the driver cannot see. Files that the objective wrote stay."""
    if place.shared:
        return b""
    text = b""
    with suppress(OSError):
        with place.log.open("rb") as file:
            file.seek(max(place.log.stat().st_size - _MOST_LOG_BYTES, 0))
            text = file.read()
        place.log.unlink()
        place.trial.folder.rmdir()
    return text


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """By file descriptor, which also catches C libraries and child processes."""
    with ExitStack() as restore, path.open("ab") as log:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            _flush(stream)
            saved = os.dup(descriptor)
            restore.callback(os.close, saved)
            restore.callback(os.dup2, saved, descriptor)
            restore.callback(_flush, stream)
            os.dup2(log.fileno(), descriptor)
        yield


def _flush(stream: Any) -> None:
    with suppress(OSError, ValueError):  # a full disk or a closed stream must not cost the result
        stream.flush()


@contextmanager
def _crash_report(path: Path) -> Iterator[Callable[[], bool]]:
    """A file that is left behind only if the process dies, and then says why.

    Gives a function that tells whether SIGTERM has come, whoever handled it.
    """
    worker = os.getpid()

    def terminated(*_: object) -> None:
        if os.getpid() == worker:  # a forked child inherits the handler
            report.write(TERMINATED.encode())
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    with ExitStack() as undo:
        undo.callback(path.unlink, missing_ok=True)
        report = undo.enter_context(path.open("ab", buffering=0))
        # Ray's handler raises SystemExit inside the objective, which would look like its failure.
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminated))
        faulthandler.enable(report, all_threads=False)
        undo.callback(faulthandler.disable)
        # In C, so it needs no GIL. The signal then kills, or a sleep that it broke would go on.
        faulthandler.register(SHOW_STACK, report, chain=True)
        undo.callback(faulthandler.unregister, SHOW_STACK)
        signals, wakeup = map(undo.enter_context, socket.socketpair())
        wakeup.setblocking(False)
        previous = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        undo.callback(signal.set_wakeup_fd, previous)

        def was_terminated() -> bool:
            with suppress(BlockingIOError):
                return signal.SIGTERM in signals.recv(2**20, socket.MSG_DONTWAIT)
            return False

        signals.settimeout(None)
        yield was_terminated
