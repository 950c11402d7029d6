"""A study's `inbox`: commands reach the one writer as files, and its replies go back as files."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from parbo.record.claim import Claim

_LISTENING = "listening"
_MOST_BYTES = 16 * 2**20
_KEEP_REPLIES_SECONDS = 3_600  # for a caller that has gone


class Enqueue(Struct, frozen=True, tag="enqueue"):
    """Try these params next. They are in stored form."""

    params: dict[str, Any]


class Set(Struct, frozen=True, tag="set"):
    """Change limits: of the run that began at `run_at`, or of any run of `job`."""

    limits: dict[str, Any]
    run_at: float | None = None
    job: str | None = None


class StopTrial(Struct, frozen=True, tag="stop"):
    """End one trial, as pruned."""

    id: int


class Retry(Struct, frozen=True, tag="retry"):
    """Run finished trials again from the start."""

    ids: list[int]


Command = Enqueue | Set | StopTrial | Retry


class Reply(Struct, frozen=True):
    accepted: bool
    text: str


class Inbox:
    """Both ends. They list the folder to find a file, since NFS caches "no such file"."""

    def __init__(self, study: Path) -> None:
        self._folder = study / "inbox"

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Shows that the study's writer is a run, and not a script that asks and tells."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / _LISTENING).touch()
        try:
            yield
        finally:
            (self._folder / _LISTENING).unlink(missing_ok=True)

    def has_listener(self) -> bool:
        return _LISTENING in self._names() and Claim(self._folder.parent).writer() is not None

    def send(self, command: Command) -> str:
        """Returns the command's id, by which commands sort in the order of sending."""
        command_id = f"{time.time_ns():020d}-{secrets.token_hex(4)}"
        self._write(f"{command_id}.command", command)
        return command_id

    def take_reply(self, command_id: str) -> Reply | None:
        if (name := f"{command_id}.reply") not in self._names():
            return None
        reply = msgspec.json.decode((self._folder / name).read_bytes(), type=Reply)
        (self._folder / name).unlink(missing_ok=True)
        return reply

    def withdraw(self, command_id: str) -> None:
        (self._folder / f"{command_id}.command").unlink(missing_ok=True)

    def pending(self) -> Iterator[tuple[str, Command | None]]:
        """Each command with its id, oldest first. None stands for a file that holds none."""
        names = self._names()
        for name in sorted(names):
            command_id, _, kind = name.rpartition(".")
            if kind == "command" and f"{command_id}.reply" in names:
                self.withdraw(command_id)  # the writer died just after it had answered
            elif kind == "command":
                with suppress(FileNotFoundError):  # withdrawn just now
                    yield command_id, self._read(name)

    def answer(self, command_id: str, reply: Reply) -> None:
        self._write(f"{command_id}.reply", reply)
        self.withdraw(command_id)

    def clear_old_replies(self) -> None:
        for name in self._names():
            with suppress(OSError):
                age = time.time() - (self._folder / name).stat().st_mtime
                if name.endswith((".reply", ".partial")) and age > _KEEP_REPLIES_SECONDS:
                    (self._folder / name).unlink()

    def _read(self, name: str) -> Command | None:
        try:
            with (self._folder / name).open("rb") as file:
                command: Command = msgspec.json.decode(file.read(_MOST_BYTES), type=Command)
        except (ValueError, RecursionError, PermissionError, IsADirectoryError):
            return None
        return command

    def _names(self) -> set[str]:
        try:
            return set(os.listdir(self._folder))
        except FileNotFoundError:
            return set()

    def _write(self, name: str, message: Command | Reply) -> None:
        """Under another name first, so that nobody reads half of it."""
        self._folder.mkdir(exist_ok=True)
        partial = self._folder / f"{name}.partial"
        with partial.open("wb") as file:
            file.write(msgspec.json.encode(message))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._folder / name)
