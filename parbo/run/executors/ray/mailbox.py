"""Lets a running trial hand steps to the driver and wait for its answer."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from parbo.record.results import Step

_START_SECONDS = 30.0
_RETRY_SECONDS = 0.05


class _Letters:
    """The actor. A key names one attempt at a trial."""

    def __init__(self) -> None:
        self._posted: asyncio.Queue[tuple[int, list[Step]]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[bool]] = {}

    async def ask(self, key: int, steps: list[Step]) -> bool:
        self._answers[key] = asyncio.get_running_loop().create_future()
        self._posted.put_nowait((key, steps))
        return await self._answers[key]

    async def exchange(self, answers: dict[int, bool]) -> list[tuple[int, list[Step]]]:
        for key in answers.keys() & self._answers.keys():
            self._answers.pop(key).set_result(answers[key])
        first = await self._posted.get()
        return [first, *(self._posted.get_nowait() for _ in range(self._posted.qsize()))]


class Mailbox:
    """The driver's end. `handle` is ready when there is post."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._open()

    def _open(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor = ray.remote(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here)(_Letters)
        self._actor = actor.options(name=self._name, get_if_exists=True).remote()
        self.handle = self._actor.exchange.remote({})

    def answer(self, judge: Callable[[int, list[Step]], bool]) -> None:
        try:
            letters = ray.get(self.handle)
        except RayError:  # the trials will send their steps again
            self._open()
        else:
            answers = {key: judge(key, steps) for key, steps in letters}
            self.handle = self._actor.exchange.remote(answers)

    def close(self) -> None:
        ray.kill(self._actor)


class Sender:
    """A trial's end."""

    def __init__(self, name: str, key: int) -> None:
        self._name, self._key = name, key
        self._actor: Any = None
        self._patience = _START_SECONDS

    def __call__(self, steps: list[Step]) -> bool | None:
        while True:
            try:
                self._actor = self._actor or ray.get_actor(self._name)
                return bool(ray.get(self._actor.ask.remote(self._key, steps)))
            except (ValueError, RayError):  # the driver has yet to open it, or to replace it
                self._actor = None
                if self._patience <= 0:
                    return None
                self._patience -= _RETRY_SECONDS
                time.sleep(_RETRY_SECONDS)
