"""A file in the study's folder that tells other jobs how to reach the sweep's Ray."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

NAME = "parbo-token.json"

_OTHERS = 0o077  # the permissions of everyone but the owner


class Invitation(msgspec.Struct, frozen=True):
    address: str  # the head's host:port
    token: str
    interface: str | None  # the network interface that the head uses, if one was chosen


@contextmanager
def published(invitation: Invitation, study: Path) -> Iterator[bool]:
    """Keep the file in `study` meanwhile. False if that file system cannot keep it private."""
    handle, draft = tempfile.mkstemp(prefix=f"{NAME}.", dir=study)
    with os.fdopen(handle, "wb") as file:
        is_private = not os.fstat(handle).st_mode & _OTHERS
        if is_private:
            file.write(msgspec.json.encode(invitation))
    try:
        if is_private:
            os.replace(draft, study / NAME)
        yield is_private
    finally:
        Path(study / NAME if is_private else draft).unlink(missing_ok=True)


def read(study: Path) -> Invitation | None:
    try:
        if NAME in os.listdir(study):  # listing makes NFS forget that there was no such file
            return msgspec.json.decode((study / NAME).read_bytes(), type=Invitation)
    except FileNotFoundError:
        pass
    except PermissionError:
        raise ValueError(f"the sweep in {study} is another user's; only they can join it") from None
    return None
