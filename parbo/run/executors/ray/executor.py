"""Dispatches trials as Ray tasks, and finds out what became of each."""

from __future__ import annotations

import itertools
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from parbo.record.history import History
from parbo.run.executors.protocol import Attempt, Judge, Message, Started
from parbo.run.executors.ray.cluster import Cluster, task_options
from parbo.run.executors.ray.local import ends_in_time
from parbo.run.executors.ray.mailbox import Mailbox, Sender
from parbo.run.worker import aftermath, task
from parbo.run.worker.evaluation import LOG_NAME, CurrentTrial, Outcome
from parbo.run.worker.payload import Payload

_POLL_SECONDS = 0.1  # bounds how long an interrupt goes unseen
_CLEANUP_SECONDS = 5.0


@dataclass
class _Flight:
    """An attempt on its way: first its task, then, if that dies, the task that examines it."""

    attempt: Attempt
    key: int
    node_id: str | None = None
    place: task.Place | None = None


def _remote_trial() -> Any:
    # Nested, so that it is pickled by value and a worker need not import this module.
    def trial(
        run: task.Run, key: int, trial_id: int, seed: int, searched: Any, payload: list[Any]
    ) -> Any:
        place = task.begin(run, trial_id)
        yield ray.get_runtime_context().get_node_id(), place
        current = CurrentTrial(trial_id, seed, place.folder)
        outcome = task.perform(
            run, place, current, searched, lambda: ray.get(payload[0]), Sender(run.id, key)
        )
        yield outcome, task.collect_log(place)

    return trial


class RayExecutor:
    def __init__(
        self,
        history: History,
        trials_folder: Path,
        needs: Mapping[str, float],
        timeout: float | None,
    ) -> None:
        threads = None if "OMP_NUM_THREADS" in os.environ else max(int(needs.get("cpu", 1)), 1)
        self._run = task.Run(
            secrets.token_hex(8), history.goals.required, trials_folder, timeout, threads
        )
        self._space = history.space
        self._cluster = Cluster(needs)
        self._flights: dict[Any, _Flight] = {}
        self._payload: Any = None
        self._mailbox: Mailbox | None = None
        self._keys = itertools.count()
        # Ray would silently repeat a crashed task. Only a process's exit frees its GPU memory.
        options = {"max_retries": 0, "max_calls": int("gpu" in needs), **task_options(needs)}
        self._trial = ray.remote(**options)(_remote_trial())

    @contextmanager
    def open(self, payload: Payload) -> Iterator[None]:
        self._payload = ray.put(payload)
        try:
            yield
        finally:
            places: dict[str | None, list[task.Place]] = {}
            for flight in self._flights.values():
                if flight.place is not None:
                    places.setdefault(flight.node_id, []).append(flight.place)
            here = places.pop(ray.get_runtime_context().get_node_id(), [])
            ends_in_time(lambda: self._cancel_all(places))
            aftermath.clear_up(self._run.id, here)

    def now(self) -> float:
        return time.time()

    def capacity(self, wanted: int) -> int:
        return self._cluster.capacity(wanted)

    def submit(self, attempt: Attempt) -> None:
        searched = dict(zip(self._space.searched, self._space.key(attempt.params), strict=True))
        key = next(self._keys)
        # In a list, the payload is passed by reference, and a worker fetches it only once.
        stream = self._trial.remote(
            self._run, key, attempt.trial_id, attempt.seed, searched, [self._payload]
        )
        self._flights[stream] = _Flight(attempt, key)

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        handles = [*self._flights, *([self._mailbox.handle] if self._mailbox else [])]
        seconds = min(seconds, _POLL_SECONDS)
        messages: list[Message] = []
        if not handles:
            time.sleep(seconds)
        elif ray.wait(handles, timeout=seconds)[0]:
            for handle in ray.wait(handles, num_returns=len(handles), timeout=0)[0]:
                if handle in self._flights:
                    messages += self._read(handle)
                else:
                    self._answer_post(judge)
        return [*messages, *self._on_dead_nodes()]

    def _answer_post(self, judge: Judge) -> None:
        assert self._mailbox is not None
        attempts = {flight.key: flight.attempt for flight in self._flights.values()}
        self._mailbox.answer(lambda key, steps: key in attempts and judge(attempts[key], steps))

    def _read(self, handle: Any) -> Iterator[Message]:
        flight = self._flights.pop(handle)
        is_trial = not isinstance(handle, ray.ObjectRef)
        try:
            first, second = ray.get(next(handle) if is_trial else handle)
        except (exceptions.WorkerCrashedError, exceptions.OutOfMemoryError) as error:
            if is_trial and flight.place is not None:
                self._flights[self._examine(flight, error)] = flight
            else:
                yield self._lost(flight, "its worker died")
        except (exceptions.TaskCancelledError, StopIteration):
            yield self._lost(flight, "its task was cancelled")
        except (exceptions.RayTaskError, exceptions.RuntimeEnvSetupError) as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, exceptions.RayError) and cause is not error:
                yield self._lost(flight, f"Ray could not deliver the objective ({cause!r})")
            else:
                raise OSError(
                    f"a Ray worker could not begin a trial ({cause!r:.300}); every node needs "
                    "this version of parbo, and room for the trial's folder"
                ) from error
        except exceptions.RayError as error:
            yield self._lost(flight, f"its node was lost ({type(error).__name__})")
        else:
            if isinstance(first, Outcome):
                self._keep_log(flight.attempt.trial_id, second)
                yield flight.attempt, first
            else:
                flight.node_id, flight.place = first, second
                self._flights[handle] = flight
                # Only now, or the first trials would wait behind the start of its process.
                self._mailbox = self._mailbox or Mailbox(self._run.id)
                yield flight.attempt, Started(second.at, second.host)

    def _examine(self, flight: _Flight, error: Exception) -> Any:
        """If the node itself is going down this task is lost too, and the trial with it."""
        cause = None
        if isinstance(error, exceptions.OutOfMemoryError):
            cause = "out of memory: killed by Ray's memory monitor"
        examine = _on_node(flight.node_id, aftermath.examine)
        return examine.remote(flight.place, self._run.timeout, cause)

    def _lost(self, flight: _Flight, why: str) -> Message:
        return flight.attempt, Outcome.failed(self.now(), "lost", why)

    def _on_dead_nodes(self) -> Iterator[Message]:
        """Ray waits minutes longer for the tasks of a node that it has itself declared dead."""
        dead = self._cluster.newly_dead()
        for handle, flight in list(self._flights.items()) if dead else ():
            if flight.node_id in dead or flight.node_id is None:  # it may have been sent there
                ray.cancel(handle, force=True)
                yield self._lost(self._flights.pop(handle), "its node was lost")

    def _keep_log(self, trial_id: int, text: bytes) -> None:
        if text:
            folder = self._run.trials_folder / str(trial_id)
            with suppress(OSError):  # the result matters more, and the journal will name the cause
                folder.mkdir(exist_ok=True)
                with (folder / LOG_NAME).open("ab") as log:
                    log.write(text)

    def _cancel_all(self, elsewhere: Mapping[str | None, list[task.Place]]) -> None:
        self._cluster.withdraw_demand()
        for handle in self._flights:
            ray.cancel(handle, force=True)
        clearing = [
            _on_node(node_id, aftermath.clear_up).remote(self._run.id, places)
            for node_id, places in elsewhere.items()
        ]
        ray.wait(clearing, num_returns=len(clearing), timeout=_CLEANUP_SECONDS)
        if self._mailbox is not None:
            self._mailbox.close()


def _on_node(node_id: str | None, function: Any) -> Any:
    strategy = NodeAffinitySchedulingStrategy(str(node_id), soft=False)
    return ray.remote(num_cpus=0, max_retries=2, scheduling_strategy=strategy)(function)
