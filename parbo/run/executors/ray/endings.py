"""Sees tasks to their end once the executor wants nothing more from them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

_ENDING_SECONDS = 0.25  # it takes a round trip, unless the machine is busy


class Endings:
    """Ray logs an error that is dropped unread, and a task that the driver ended has one."""

    def __init__(self) -> None:
        self._streams: dict[Any, Any] = {}  # by what is ready once the task has ended
        self._new: list[Any] = []

    def add(self, stream: Any) -> None:
        self._streams[end := stream.completed()] = stream
        self._new.append(end)

    def settle(self) -> None:
        """Give the new ones a moment. Else the next trial gets another worker, which must load."""
        new, self._new = self._new, []
        if new:
            ray.wait(new, num_returns=len(new), timeout=_ENDING_SECONDS)
        ends = list(self._streams)
        for end in ray.wait(ends, num_returns=len(ends), timeout=0)[0] if ends else ():
            stream = self._streams.pop(end)
            try:
                ray.get(end)
            except RayError:
                for item in stream:
                    with suppress(RayError):
                        ray.get(item)
