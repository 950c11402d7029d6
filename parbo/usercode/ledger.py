"""Notes which of the user's files the trials read and write, beyond those in the study's copy.

A module that no import statement names is copied here as it is first imported. For settings only
a digest is kept, since they may hold secrets. Like `hook`, this file also runs in a command's
Python, so it must run on Python 3.8, and import only what `sitecustomize` has loaded before it.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
from contextlib import suppress
from typing import Any, Iterable, NamedTuple  # noqa: UP035
from urllib.parse import quote, unquote

from parbo.usercode.comments import without_comments
from parbo.usercode.shell import outputs

SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".py", ".sh", ".bash")
WATCHED = (*SETTINGS, ".json", ".jsonnet", ".xml", ".txt", ".csv", ".tsv")
MOST_FILES = 200  # trials that read more are reading a data set; settings are watched even then
_MOST_LOOKS = 5 * MOST_FILES  # in one trial, since each asks the file system

_NOTE = ".note"  # not a watched ending, so that writing a note is not noted in turn
_NOT_THE_USERS = {"site-packages", "dist-packages"}
_PYTHON = os.path.dirname(os.path.realpath(os.__file__))
_PARBO = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/secrets/", "/sys/", "/usr/")
_MOST_DIGESTED = 2**22  # bytes; a larger file is known by its start and size, which is quick


class Ledger(NamedTuple):
    """A folder in the study with one small file for each note, so that no two writers clash."""

    folder: str
    study: str
    home: str  # the sweep file's folder; files are named from there, so a project can move
    run: str  # names the folder for the modules that this run has copied
    copied: frozenset[str] = frozenset()  # the names of the files in the study's copy
    since: int = 0  # when the trial began, by the file system's clock

    def beside(self, copied_paths: Iterable[str]) -> Ledger:
        """The ledger for a run from a copy of these files."""
        return self._replace(copied=frozenset(filter(None, map(self.name_of, copied_paths))))

    def start_trial(self) -> Ledger | None:
        """The ledger for a trial that begins now. None on a node that does not see the study."""
        try:
            os.utime(self.folder)
            return self._replace(since=os.stat(self.folder).st_mtime_ns)
        except OSError:
            return None

    def name_of(self, path: str) -> str | None:
        """The path from the sweep file, if this is a file of the user's outside the study."""
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        name = os.path.relpath(path, self.home)
        folders = set(name.split(os.sep)[:-1]) - {os.pardir}
        if folders & _NOT_THE_USERS or any(folder.startswith(".") for folder in folders):
            return None  # an installed library's, or in a folder such as ~/.cache
        if name.startswith(os.pardir) and path.startswith(_SYSTEM):
            return None
        # A study's folder may be the project's too, and then only the trials are the study's.
        holds_project = (self.home + os.sep).startswith(self.study + os.sep)
        study = os.path.join(self.study, "trials") if holds_project else self.study
        is_ours = any(path.startswith(folder + os.sep) for folder in (study, _PYTHON, _PARBO))
        return None if is_ours else name

    def note_read(self, path: str, text: bytes | None = None) -> None:
        """Remember a file as it was first read. One that is newer than the trial is its output."""
        name = self.name_of(path)
        if name is None or self.has("read", name) or self.has("written", name):
            return
        with suppress(OSError):
            if text is None and os.stat(path).st_ctime_ns >= self.since:
                self._write("written", name, b"")
            elif path.endswith(SETTINGS) or len(self.names("read")) < MOST_FILES:
                self._write("read", name, state_of(path) if text is None else text)

    def note_opened(self, path: str) -> None:
        """Settings that are newer than the trial may be a person's edit, so a later trial tells."""
        if not path.endswith(SETTINGS) or os.stat(path).st_ctime_ns < self.since:
            self.note_read(path)

    def note_written(self, path: str) -> None:
        """Only of a file that is watched or could come to be, so not of every checkpoint."""
        name = self.name_of(path)
        if name is not None and (path.endswith(WATCHED) or self.has("read", name)):
            with suppress(OSError):
                self._write("written", name, b"")

    def adopt(self, path: str, served: bytes | None) -> bytes | None:
        """A module's text as this run first imported it. None leaves the import to Python."""
        name = self.name_of(path)
        if name is None:
            return served
        if name not in self.copied:
            self.note_read(path, served)
        if self.has("written", name):  # as when each trial generates its settings as a module
            return None
        with suppress(OSError):
            if self.has("read", name) and name not in self.copied and not self.has(self.run, name):
                self._write(self.run, name, state_of(path) if served is None else served)
            return self.note(self.run, name)  # it raises if there is no copy
        return served

    def names(self, kind: str) -> list[str]:
        """The files that have a note of this kind: "read", "written", or a run's name."""
        folder = os.path.join(self.folder, kind)
        notes = os.listdir(folder) if os.path.isdir(folder) else []
        return sorted(unquote(note[: -len(_NOTE)], errors="surrogateescape") for note in notes)

    def has(self, kind: str, name: str) -> bool:
        return os.path.exists(self._path(kind, name))

    def note(self, kind: str, name: str) -> bytes:
        return _contents(self._path(kind, name))

    def _path(self, kind: str, name: str) -> str:
        return os.path.join(self.folder, kind, quote(os.fsencode(name), safe="") + _NOTE)

    def _write(self, kind: str, name: str, note: bytes) -> None:
        """Whole or not at all, and the first note stays."""
        if not self.has(kind, name):
            os.makedirs(os.path.join(self.folder, kind), exist_ok=True)
            draft = os.path.join(self.folder, os.urandom(8).hex())
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(note)
            os.rename(draft, self._path(kind, name))


def state_of(path: str) -> bytes:
    """What stands for a file in the ledger: a module's text, or any other file's digest."""
    if not os.path.isfile(path):  # reading a pipe would take what is meant for the trial
        raise FileNotFoundError(path)
    if path.endswith(".py"):
        return _contents(path)
    start, rest = _contents(path, _MOST_DIGESTED), max(os.stat(path).st_size - _MOST_DIGESTED, 0)
    return hashlib.sha256(b"%d %b" % (rest, without_comments(path, start))).digest()


def _contents(path: str, most: int = -1) -> bytes:
    with open(path, "rb") as file:
        return file.read(most)


class Deferred:
    """Stands in for a ledger while the objective is imported, before the study has a folder.

    A worker that starts later imports the same modules, and so reads the same settings again.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._read: dict[str, bytes] = {}
        self._written: set[str] = set()

    def note_opened(self, path: str) -> None:
        if self._ledger.name_of(path) is not None and not path.endswith(".py"):
            self._read.setdefault(os.path.abspath(path), state_of(path))

    def note_written(self, path: str) -> None:
        self._written.add(os.path.abspath(path))

    def adopt(self, path: str, served: bytes | None) -> bytes | None:
        return served

    def write_down(self) -> None:
        while self._written:
            self._ledger.note_written(self._written.pop())
        while self._read:
            self._ledger.note_read(*self._read.popitem())


class _Listener:
    """Hears of each file that is opened. `hook` is that module, however it was loaded."""

    def __init__(self) -> None:
        self._ledger: Ledger | Deferred | None = None
        self._hook: Any = None
        self._seen: set[tuple[str, bool]] = set()

    def listen(self, ledger: Ledger | Deferred | None, hook: Any) -> None:
        """Note in `ledger` what this process opens and imports from now on. None ends that."""
        if self._hook is None:  # only once, since an audit hook cannot be removed
            sys.addaudithook(_audit)
        self._ledger, self._hook, self._seen = ledger, hook, set()
        hook.adopters[:] = [] if ledger is None else [ledger.adopt]

    def note(self, file: Any, is_write: bool) -> None:
        ledger, path = self._ledger, "" if isinstance(file, int) else os.fsdecode(file)
        if ledger is None or not path or (path, is_write) in self._seen:
            return
        if not is_write and not path.endswith(
            SETTINGS if len(self._seen) > _MOST_LOOKS else WATCHED
        ):
            return
        self._seen.add((path, is_write))  # first, because taking a note opens the file again
        with suppress(OSError):  # the file or the working directory may be missing
            if is_write:
                ledger.note_written(path)
            elif self._hook.canonical(path) not in self._hook.compiled:  # else a logger reads it
                ledger.note_opened(path)

    def note_program(self, words: Any, cwd: Any) -> None:
        """Note what a program that is about to start will write, as far as its words tell."""
        if self._ledger is not None:
            words = [os.fsdecode(word) for word in words]
            is_shell = len(words) > 2 and words[0].endswith("sh") and words[1] == "-c"
            with suppress(OSError):  # the working directory may be missing
                folder = os.path.abspath(os.fsdecode(cwd or os.curdir))
                for path in outputs(words[2] if is_shell else shlex.join(words), folder):
                    self.note(path, True)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Python calls this for every `id()` too, and a plain function costs the least."""
    if event == "open":
        _listener.note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
    elif event == "os.rename":
        _listener.note(arguments[1], True)
    elif event == "subprocess.Popen":
        _listener.note_program(arguments[1], arguments[2])
    elif event == "os.system":
        _listener.note_program(["sh", "-c", arguments[0]], None)


_listener = _Listener()
listen = _listener.listen
