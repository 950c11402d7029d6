"""Calls the schedulers' own programs, such as sbatch and kubectl, and paces those calls."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Mapping

_LONGEST_ERROR = 600  # characters: kubectl may quote a whole manifest


class Refused(OSError):
    """A scheduler has answered with an error."""


def call(
    *command: str, text: str = "", seconds: float = 30, environment: Mapping[str, str] | None = None
) -> str:
    """The output of a command that is given `text` to read."""
    try:
        done = subprocess.run(
            command,
            input=text.encode(errors="surrogateescape"),
            capture_output=True,
            timeout=seconds,
            env=environment,
            check=False,
        )
    except FileNotFoundError:
        raise OSError(f"there is no {command[0]} on the PATH; use a host that has it") from None
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{command[0]} has not answered in {seconds:g} s; try again") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:_LONGEST_ERROR]
        raise Refused(said or f"{command[0]} ended with status {done.returncode}")
    return done.stdout.decode(errors="replace")


class Backoff:
    """Says when to ask a scheduler again: at once, and then after pauses that double."""

    def __init__(self, shortest: float, longest: float) -> None:
        self._shortest, self._longest = shortest, longest
        self._pause = shortest
        self._due_at = 0.0

    def is_due(self) -> bool:
        """If it is, the next pause begins."""
        now = time.monotonic()
        if now < self._due_at:
            return False
        self._due_at = now + self._pause
        self._pause = min(2 * self._pause, self._longest)
        return True

    def hurry(self) -> None:
        """Something has happened, so go back to the shortest pause."""
        self._pause = self._shortest
        self._due_at = min(self._due_at, time.monotonic() + self._shortest)
