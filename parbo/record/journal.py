"""`journal.jsonl`: a study's events, one JSON object a line, each ending in its checksum."""

from __future__ import annotations

import fcntl
import logging
import os
import re
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import msgspec

from parbo import checks
from parbo.errors import StudyInUse
from parbo.record.claim import Claim
from parbo.record.events import FORMAT, Definition, Event, Record, Report, Trust
from parbo.record.history import History

logger = logging.getLogger("parbo")

NAME = "journal.jsonl"

_DECODER = msgspec.json.Decoder(Event)
_SUFFIX = b',"crc":"%08x"}'
_SUFFIX_SIZE = len(_SUFFIX % 0)
_FORMAT = re.compile(rb'\{\s*"event":\s*"study",\s*"format":\s*(\d{1,9})')


@dataclass
class Contents:
    """A journal's whole events, and how its file ends."""

    events: list[Event] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)
    size: int = 0
    ends_mid_line: bool = False

    @property
    def definition(self) -> Definition | None:
        return next((e for e in reversed(self.events) if isinstance(e, Definition)), None)


def encode(event: Event) -> bytes:
    body = msgspec.json.encode(event)[:-1]
    return body + _SUFFIX % zlib.crc32(body) + b"\n"


def _decode(text: bytes) -> Event | None:
    if text[-_SUFFIX_SIZE:] != _SUFFIX % zlib.crc32(text[:-_SUFFIX_SIZE]):
        return None
    try:
        event: Event = _DECODER.decode(text)
    except ValueError:
        return None
    return event


def _salvage(line: bytes) -> list[Event]:
    """The whole records in a damaged line, which may have lost the line break between two."""
    starts = [match.start() for match in re.finditer(rb'\{"event":"[a-z]+",', line)]
    found = []
    for start, following in zip(starts, [*starts[1:], len(line)], strict=False):
        end = line.rfind(b',"crc":"', start, following) + _SUFFIX_SIZE
        found.append(_decode(line[start:end]))
    return [event for event in found if event is not None]


def read(folder: Path, *, as_writer: bool = False) -> Contents:
    """Every whole event. Damage is logged with its line and skipped."""
    path, contents, formats = folder / NAME, Contents(), []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            contents.size += len(line)
            contents.ends_mid_line = not line.endswith(b"\n")
            text = line.strip()
            event = _decode(text)
            if not isinstance(event, Record | Report) and (header := _FORMAT.search(text)):
                formats.append((event is not None, int(header[1])))
            if event is not None:
                contents.events.append(event)
            elif text:
                contents.events += _salvage(text)
                # A reader may meet a line that is being written just now.
                if as_writer or not (contents.ends_mid_line and Claim(folder).writer()):
                    contents.damaged_lines.append(number)
    # A newer format may have another checksum, but next to a sound header a broken one is damage.
    any_sound = any(sound for sound, _ in formats)
    newest = max((found for sound, found in formats if sound or not any_sound), default=FORMAT)
    if newest > FORMAT:
        raise ValueError(
            f"{path} has format {newest}, newer than the format {FORMAT} that this parbo reads; "
            "upgrade parbo"
        )
    if contents.damaged_lines:
        lines = ", ".join(map(str, contents.damaged_lines[:20]))
        more = " and more" * (len(contents.damaged_lines) > 20)
        logger.warning("%s: damage at line %s%s; every whole record is kept", path, lines, more)
    return contents


def _is_in_passing(event: Event) -> bool:
    """Whether losing the event to a power cut would cost nothing, so that it needs no fsync."""
    if isinstance(event, Record):
        return event.state == "running" or event.imported
    return isinstance(event, Report | Trust)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS fsync stops at the drive's cache. Network file systems refuse the full sync.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)


def check_path(path: object, what: str = "a folder") -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TypeError(f"path must name {what}, got {checks.show(path)}")
    folder = Path(path).expanduser().absolute()
    return folder.parent if folder.name == NAME else folder


def find(folder: Path) -> Path:
    if not (folder / NAME).is_file():
        raise ValueError(f"no study in {folder}: it has no {NAME}; name a study's folder")
    return folder / NAME


def read_history(folder: Path) -> History:
    """For a reader: it takes no claim and writes nothing."""
    find(folder)
    contents = read(folder)
    return History(_required(contents.definition, folder), contents.events, folder=folder)


def read_definition(folder: Path) -> Definition:
    """The latest definition, without the cost of a replay."""
    with find(folder).open("rb") as file:
        found = [_decode(line.strip()) for line in file if _FORMAT.match(line)]
    if found and isinstance(found[-1], Definition):
        return found[-1]
    return _required(read(folder).definition, folder)  # which copes with damage


def _required(definition: Definition | None, folder: Path) -> Definition:
    if definition is None:
        raise ValueError(
            f"{folder / NAME} has no definition of the study; run the study again with this "
            "path, which writes one and keeps the trials"
        )
    return definition


class Journal:
    """The one writer. It claims the folder, and gives it up on `close` until the next append."""

    _open: ClassVar[weakref.WeakValueDictionary[Path, Journal]] = weakref.WeakValueDictionary()

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._exclusive = False
        self._claim = Claim(folder)
        self._size = 0
        self._ends_mid_line = False

    def open(self) -> Contents:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._acquire()
            (self.folder / NAME).open("ab").close()
        except OSError as error:
            raise ValueError(
                f"path: cannot keep a study in {self.folder} ({error.strerror}); "
                "name a folder that you can write to"
            ) from None
        contents = read(self.folder, as_writer=True)
        self._size, self._ends_mid_line = contents.size, contents.ends_mid_line
        return contents

    def _acquire(self) -> None:
        # A notebook cell that is run again opens the study while the old object still exists.
        earlier = self._open.get(self.folder.resolve())
        if earlier is not None and earlier is not self:
            if earlier._exclusive:
                raise self._claim.refusal()
            earlier.close()
        self._claim.acquire()
        self._open[self.folder.resolve()] = self

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """While a driver runs, not even this process may open the study again."""
        self._exclusive = True
        try:
            yield
        finally:
            self._exclusive = False

    def append(self, event: Event) -> None:
        if not self._claim.held:
            self._acquire()
        # Two copies of a definition: without one, no record can be read.
        data = encode(event) * (2 if isinstance(event, Definition) else 1)
        path = self.folder / NAME
        try:
            # Opened for each write, because NFS shows other hosts a file's data when it is closed.
            with path.open("ab", buffering=0) as file:
                if file.tell() != self._size:
                    self.close()
                    raise StudyInUse(
                        f"{path} was removed or changed by another writer; open it again"
                    )
                data = b"\n" * self._ends_mid_line + data
                while data:
                    written = file.write(data)
                    self._size += written
                    self._ends_mid_line = not data[:written].endswith(b"\n")
                    data = data[written:]
                if not _is_in_passing(event):
                    _sync(file.fileno())
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write {path}: {error.strerror}; what it holds is intact, "
                "so mend the cause and resume",
            ) from None

    def close(self) -> None:
        self._claim.release()
