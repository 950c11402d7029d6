"""Dispatches trials as Ray tasks, and finds out what became of each."""

from __future__ import annotations

import itertools
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from parbo.record.history import History
from parbo.run.executors.protocol import Attempt, Judge, Message, Started
from parbo.run.executors.ray import private
from parbo.run.executors.ray.cluster import Cluster, bundles, task_options
from parbo.run.executors.ray.demand import spread
from parbo.run.executors.ray.endings import Endings
from parbo.run.executors.ray.flight import Flight, Part
from parbo.run.executors.ray.local import ends_in_time
from parbo.run.executors.ray.mailbox import Mailbox, Sender
from parbo.run.worker import aftermath, task
from parbo.run.worker.evaluation import Outcome
from parbo.run.worker.payload import Payload

_POLL_SECONDS = 0.1  # bounds how long an interrupt goes unseen
_START_SECONDS = 30.0  # a live node starts a worker well within this
_CLEANUP_SECONDS = 5.0  # for other nodes to end their trials' children; their wardens do so too


def _remote_trial() -> Any:
    # Nested, so that it is pickled by value and a worker need not import this module.
    def trial(run: task.Run, order: task.Order, payload: list[Any]) -> Any:
        place = task.begin(run, order, ray.util.get_node_ip_address())
        yield ray.get_runtime_context().get_node_id(), place
        send = Sender(run.id, order.key)
        outcome = task.perform(run, order, place, lambda: ray.get(payload[0]), send)
        yield outcome, task.collect_log(place)
        # A forced cancel that lands as a task ends can kill the worker's next one. This holds
        # the task until the driver has read its outcome, and so will never cancel it by chance.
        yield None
        while outcome.ended_children:  # the driver ends this worker, whose pools may be broken
            time.sleep(1)

    return trial


class RayExecutor:
    """Runs each attempt as one Ray task, or as one on each of its nodes."""

    def __init__(
        self,
        history: History,
        trials_folder: Path,
        needs: Mapping[str, float],
        timeout: float | None,
    ) -> None:
        threads = None if "OMP_NUM_THREADS" in os.environ else max(int(needs.get("cpu", 1)), 1)
        self._bundles = bundles(needs)
        self._run = task.Run(
            secrets.token_hex(8),
            history.goals.required,
            trials_folder,
            timeout,
            threads,
            nodes=len(self._bundles),
        )
        self._space = history.space
        self._cluster = Cluster(needs)
        self._flights: dict[int, Flight] = {}
        self._news: list[Message] = []
        self._endings = Endings()
        self._payload: Any = None
        self._mailbox: Mailbox | None = None
        self._keys = itertools.count()
        # Ray would silently repeat a crashed task. Only a process's exit frees its GPU memory.
        options = {"max_retries": 0, "max_calls": int("gpu" in needs), **task_options(needs)}
        self._trial = ray.remote(**options, **private.WAIT_FOR_READER)(_remote_trial())
        self._options: dict[str, Any] = {}

    @contextmanager
    def open(self, payload: Payload) -> Iterator[None]:
        """Send the objective out. Afterwards no trial runs, nor any process that one started."""
        self._payload = ray.put(payload)
        if payload.uses_ray_data:  # its tasks would wait for ever for the CPUs that trials hold
            self._options = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        try:
            yield
        finally:
            places: dict[str | None, list[task.Place]] = {}
            for part in self._parts():
                if part.place is not None:
                    places.setdefault(part.node_id, []).append(part.place)
            here = places.pop(ray.get_runtime_context().get_node_id(), [])
            ends_in_time(lambda: self._cancel_all(places))
            aftermath.clear_up(self._run.id, here)
            for part in self._parts():
                self._remove_crash_report(part)

    def now(self) -> float:
        return time.time()

    def capacity(self, wanted: int) -> int:
        return self._cluster.capacity(wanted)

    def hosts(self) -> set[str]:
        return self._cluster.hosts()

    def set_aside(self, hosts: set[str]) -> None:
        self._cluster.aside = set(hosts)

    def submit(self, attempt: Attempt) -> None:
        selector = self._cluster.selector(attempt.node)
        if selector is None:
            self._news.append((attempt, self._lost("its node was lost")))
            return
        searched = dict(zip(self._space.searched, self._space.key(attempt.params), strict=True))
        key = next(self._keys)
        order = task.Order(
            key, attempt.trial_id, attempt.seed, searched, attempt.folder, attempt.fresh_starts
        )
        self._flights[key] = flight = Flight(attempt, order)
        if self._run.nodes > 1:
            others = [self._cluster.selector() or {}] * (self._run.nodes - 1)
            flight.group = spread(self._bundles, [selector, *others])
        self._launch(flight, order, selector)

    def cancel(self, attempt: Attempt) -> None:
        self._news = [message for message in self._news if message[0] is not attempt]
        for flight in self._flights.values():
            if flight.attempt is attempt:
                flight.is_cancelled = True
                self._stop_parts(flight)

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        parts = {part.handle: part for part in self._parts()}
        handles = [*parts, *([self._mailbox.handle] if self._mailbox else [])]
        seconds = 0 if self._news else min(seconds, _POLL_SECONDS)
        if not handles:
            time.sleep(seconds)
        elif ray.wait(handles, timeout=seconds)[0]:
            for handle in ray.wait(handles, num_returns=len(handles), timeout=0)[0]:
                if handle not in parts:
                    self._answer_post(judge)
                elif parts[handle].handle is handle:  # else it was stopped meanwhile
                    self._read(parts[handle])
        self._give_up_dead_nodes()
        self._endings.settle()
        news, self._news = self._news, []
        return news

    def _parts(self) -> list[Part]:
        return [part for flight in self._flights.values() for part in flight.parts]

    def _launch(self, flight: Flight, order: task.Order, selector: dict[str, str]) -> None:
        rank = order.node.rank if order.node else 0
        options = self._options | {"label_selector": selector}
        if flight.group is not None:
            options = {"scheduling_strategy": PlacementGroupSchedulingStrategy(flight.group, rank)}
        # In a list, the payload is passed by reference, and a worker fetches it only once.
        stream = self._trial.options(**options).remote(self._run, order, [self._payload])
        flight.parts.append(Part(flight, rank, stream))

    def _answer_post(self, judge: Judge) -> None:
        assert self._mailbox is not None
        live = {key: f.attempt for key, f in self._flights.items() if not f.is_cancelled}
        self._mailbox.answer(lambda key, steps: key in live and judge(live[key], steps))

    def _read(self, part: Part) -> None:
        try:
            item = ray.get(part.examination or next(part.stream))
        except (exceptions.RayError, StopIteration) as error:
            self._on_error(part, error)
        else:
            if part.place is None:
                self._on_start(part, *item)
            else:
                self._on_end(part, *item)

    def _on_start(self, part: Part, node_id: str, place: task.Place) -> None:
        part.node_id, part.place, flight = node_id, place, part.flight
        if part.is_stopped:
            part.examination = _on_node(node_id, aftermath.after_cancel).remote(place)
        elif part.rank == 0:
            self._news.append((flight.attempt, Started(place.at, place.host)))
            for rank in range(1, self._run.nodes):  # they had to wait for its address and port
                node = replace(place.trial.node, rank=rank)
                self._launch(flight, replace(flight.order, node=node), {})
            # Only now, or the first trials would wait behind the start of its process.
            self._mailbox = self._mailbox or Mailbox(self._run.id)

    def _on_error(self, part: Part, error: Exception) -> None:
        died = isinstance(error, exceptions.WorkerCrashedError | exceptions.OutOfMemoryError)
        if part.is_stopped and part.place is None:
            self._remove_crash_report(part)  # it may have begun without the driver's hearing of it
            self._on_end(part, None)
        elif died and part.place is not None and part.examination is None:
            # If the node itself is going down this task is lost too, and the trial with it.
            by_monitor = isinstance(error, exceptions.OutOfMemoryError)
            examine = _on_node(part.node_id, aftermath.examine)
            part.examination = examine.remote(part.place, self._run.timeout, by_monitor)
        else:
            self._on_end(part, self._lost("its worker died" if died else _why_lost(error)))

    def _on_end(self, part: Part, outcome: Outcome | None, log: bytes = b"") -> None:
        flight = part.flight
        if outcome is not None and outcome.ended_children:
            ray.cancel(part.stream, force=True)
        self._endings.add(part.stream)
        self._keep_log(part, log)
        flight.take(part, outcome)
        if flight.is_cut_short:
            self._stop_parts(flight)
        if not flight.parts:
            del self._flights[flight.order.key]
            if flight.group is not None:
                self._endings.settle()  # removing a group kills the workers that it still has
                ray.util.remove_placement_group(flight.group)
            if not flight.is_cancelled:
                assert flight.outcome is not None
                self._news.append((flight.attempt, flight.outcome))

    def _stop_parts(self, flight: Flight) -> None:
        for part in flight.parts:
            if not part.is_stopped and part.examination is None:
                part.is_stopped = True
                ray.cancel(part.stream, force=True)
                if part.place is not None:
                    after_cancel = _on_node(part.node_id, aftermath.after_cancel)
                    part.examination = after_cancel.remote(part.place)

    def _lost(self, why: str) -> Outcome:
        return Outcome.failed(self.now(), "lost", why)

    def _give_up_dead_nodes(self) -> None:
        """Ray waits minutes longer for the tasks of a node that it has itself declared dead."""
        dead = self._cluster.newly_dead()
        for part in self._parts():
            if dead:
                part.start_by = min(part.start_by, time.monotonic() + _START_SECONDS)
            if part.node_id in dead or (part.place is None and time.monotonic() > part.start_by):
                ray.cancel(part.handle, force=True)
                self._on_end(part, self._lost("its node was lost"))

    def _keep_log(self, part: Part, text: bytes) -> None:
        if text:
            folder = self._run.trials_folder / part.flight.attempt.folder
            with suppress(OSError):  # the result matters more, and the journal will name the cause
                folder.mkdir(exist_ok=True)
                with (folder / task.log_name(part.rank)).open("ab") as log:
                    log.write(text)

    def _remove_crash_report(self, part: Part) -> None:
        order = part.flight.order
        name = task.crash_name(self._run, order.key, part.rank)
        with suppress(OSError):
            (self._run.trials_folder / order.folder / name).unlink()

    def _cancel_all(self, elsewhere: Mapping[str | None, list[task.Place]]) -> None:
        self._cluster.withdraw_demand()
        for flight in self._flights.values():
            for part in flight.parts:
                ray.cancel(part.stream, force=True)
                self._endings.add(part.stream)
            if flight.group is not None:
                ray.util.remove_placement_group(flight.group)
        clearing = [
            _on_node(node_id, aftermath.clear_up).remote(self._run.id, places)
            for node_id, places in elsewhere.items()
        ]
        ray.wait(clearing, num_returns=len(clearing), timeout=_CLEANUP_SECONDS)
        self._endings.settle()
        if self._mailbox is not None:
            self._mailbox.close()


def _why_lost(error: Exception) -> str:
    """Raises if it is no loss, but a fault that every trial would meet."""
    if isinstance(error, exceptions.TaskCancelledError | StopIteration):
        return "its task was cancelled"
    if not isinstance(error, exceptions.RayTaskError | exceptions.RuntimeEnvSetupError):
        return f"its node was lost ({type(error).__name__})"
    cause = getattr(error, "cause", error)
    is_unreadable = isinstance(cause, exceptions.RaySystemError)  # it failed to unpickle
    if isinstance(cause, exceptions.RayError) and cause is not error and not is_unreadable:
        return f"Ray could not deliver the objective ({type(cause).__name__})"
    raise OSError(
        f"a Ray worker could not begin a trial ({cause!r:.300}); every node needs "
        "this version of parbo, and room for the trial's folder"
    ) from error


def _on_node(node_id: str | None, function: Any) -> Any:
    strategy = NodeAffinitySchedulingStrategy(str(node_id), soft=False)
    return ray.remote(num_cpus=0, max_retries=2, scheduling_strategy=strategy)(function)
