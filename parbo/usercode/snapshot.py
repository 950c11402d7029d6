"""A study's copy of the user's code, and how it reaches the programs that a trial starts."""

from __future__ import annotations

import hashlib
import marshal
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

FOLDER = "code"  # in a study's folder
STARTUP = str(Path(__file__).with_name("startup"))

_INDEX = "originals.json"
_MARSHAL_VERSION = 4  # every Python since 3.4 reads it


@dataclass(frozen=True)
class Snapshot:
    """A sweep file and the code that it runs, as they were at one moment."""

    sweep_file: str  # the original's absolute path
    sweep_text: bytes
    files: dict[str, bytes]  # by the canonical path of each original

    def path_in(self, study: Path) -> Path:
        """Where the sweep file's copy lies. Other content has another folder, as has each user."""
        digest = hashlib.sha256(msgspec.msgpack.encode([os.getuid(), self.sweep_text]))
        for path, text in [(self.sweep_file, b""), *sorted(self.files.items())]:
            digest.update(msgspec.msgpack.encode([os.fsencode(path), text]))
        return study / FOLDER / digest.hexdigest()[:12] / Path(self.sweep_file).name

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
            write_private(draft / _INDEX, msgspec.json.encode(names | {copy.name: self.sweep_file}))
            draft.rename(copy.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return copy

    @staticmethod
    def load(copy: Path) -> Snapshot | None:
        """The snapshot to which a sweep file belongs, or None if that file is an original."""
        index = copy.absolute().with_name(_INDEX)
        if index.parent.parent.name != FOLDER or not index.is_file():
            return None
        names = msgspec.json.decode(index.read_bytes(), type=dict[str, str])
        sweep_file = names.pop(copy.name)
        files = {path: (copy.parent / name).read_bytes() for name, path in names.items()}
        return Snapshot(sweep_file, copy.read_bytes(), files)


def for_children(files: Mapping[str, bytes], folder: Path) -> dict[str, str]:
    """Variables under which any Python serves `files`, for as long as `folder` keeps them."""
    code = folder.absolute() / "code.marshal"
    write_private(code, marshal.dumps(dict(files), _MARSHAL_VERSION))
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    entries = [STARTUP, *(entry for entry in others if entry not in ("", STARTUP))]
    return {"PARBO_CODE": str(code), "PYTHONPATH": os.pathsep.join(entries)}


def write_private(path: Path, text: bytes) -> None:
    """Whoever may not read an original, or enter a folder above it, must not read its copy."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(text)
