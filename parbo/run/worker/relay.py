"""Lets a trial's child processes call `report` and `current_trial`, over a private socket."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from parbo.run.worker import scratch

_ADDRESS = "PARBO_PARENT"
_MOST_WAITING = 128  # children that ask at the same moment

Answer = Callable[[Any], Any]


def serve(answer: Answer) -> dict[str, str]:
    """Answer children for as long as this process lives. Returns the variable that they need.

    A pool of processes outlives the trial that made it, so the address cannot be one trial's.
    """
    return {_ADDRESS: _listen(scratch.own_folder(), answer)}


def ask(question: object) -> Any:
    """The answer of the process that evaluates the trial, or None if there is no such process."""
    if _ADDRESS in os.environ:
        with suppress(OSError, EOFError), Client(os.environ[_ADDRESS], "AF_UNIX") as parent:
            parent.send(question)
            return parent.recv()
    return None


@cache
def _listen(folder: Path, answer: Answer) -> str:
    address = str(folder / "socket")
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(None)
    listener.bind(address)
    listener.listen(_MOST_WAITING)

    def answer_all() -> None:
        while True:
            # With workers=0, an answer raises KeyboardInterrupt once the run is stopping.
            with suppress(OSError, EOFError, KeyboardInterrupt):
                accepted = listener.accept()[0]
                accepted.settimeout(None)  # the user's default for sockets would not block
                with Connection(accepted.detach()) as child:
                    child.send(answer(child.recv()))

    threading.Thread(target=answer_all, daemon=True, name="parbo-relay").start()
    return address
