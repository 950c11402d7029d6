"""A study's copy of the user's code, and how it reaches the programs that a trial starts."""

from __future__ import annotations

import hashlib
import json
import marshal
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from parbo.usercode import ledger

FOLDER = "code"  # in a study's folder
STARTUP = str(Path(__file__).with_name("startup"))  # on a child's path, it installs the hook
PRIVATE_PREFIX = ".code-"

_INDEX = "originals.json"
_FOR_CHILDREN = "code.marshal"
_MARSHAL_VERSION = 4  # every Python since 3.4 reads it


@dataclass(frozen=True)
class Snapshot:
    """A sweep file and the code that it runs, as they were at one moment."""

    sweep_file: str  # the original's absolute path
    sweep_text: bytes
    files: dict[str, bytes]  # by the canonical path of each original
    objective_files: list[str]  # the others are only a callback's, a rule's or the like

    def path_in(self, study: Path) -> Path:
        """Where the sweep file's copy lies. Other content has another folder, as has each user."""
        content = (os.getuid(), self.sweep_file, self.sweep_text, sorted(self.files.items()))
        digest = hashlib.sha256(ascii(content).encode()).hexdigest()
        return study / FOLDER / digest[:12] / Path(self.sweep_file).name

    def save(self, study: Path) -> Path:
        """Write the copy, all or nothing, for its owner's eyes only."""
        copy = self.path_in(study)
        if copy.exists():
            return copy
        (study / FOLDER).mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=study / FOLDER, prefix="."))  # its mode is 700
        try:
            root = os.path.commonpath([os.path.dirname(path) for path in self.files] or ["/"])
            names = {f"files/{os.path.relpath(path, root)}": path for path in self.files}
            for name, path in names.items():
                write_private(draft / name, self.files[path])
            write_private(draft / copy.name, self.sweep_text)
            index = {"sweep": self.sweep_file, "files": names, "objective": self.objective_files}
            write_private(draft / _INDEX, json.dumps(index, indent=2).encode())
            draft.rename(copy.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return copy

    @staticmethod
    def load(copy: Path) -> Snapshot | None:
        """The snapshot to which a sweep file belongs, or None if that file is an original."""
        file = copy.absolute().with_name(_INDEX)
        if file.parent.parent.name != FOLDER or not file.is_file():
            return None
        index = json.loads(file.read_bytes())
        files = {path: (copy.parent / name).read_bytes() for name, path in index["files"].items()}
        return Snapshot(index["sweep"], copy.read_bytes(), files, index["objective"])


@contextmanager
def private_folder(parent: str | Path) -> Iterator[Path]:
    """A hidden folder that only its owner can enter, for the length of a trial."""
    with tempfile.TemporaryDirectory(
        prefix=PRIVATE_PREFIX, dir=parent, ignore_cleanup_errors=True
    ) as name:
        yield Path(name).absolute()


def for_children(
    files: Mapping[str, bytes], folder: Path, notes: ledger.Ledger | None = None
) -> dict[str, str]:
    """Variables under which any Python serves `files`, for as long as `folder` keeps them."""
    code = folder.absolute() / _FOR_CHILDREN
    write_private(code, marshal.dumps((dict(files), tuple(notes or ())), _MARSHAL_VERSION))
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    entries = [STARTUP, *(entry for entry in others if entry not in ("", STARTUP))]
    return {"PARBO_CODE": str(code), "PYTHONPATH": os.pathsep.join(entries)}


def reached_a_child(folder: Path) -> bool:
    """Whether any Python has started with the variables that `for_children` gave with notes."""
    return (folder / f"{_FOR_CHILDREN}.used").exists()


def write_private(path: Path, text: bytes) -> None:
    """Whoever may not read an original, or enter a folder above it, must not read its copy."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(text)
