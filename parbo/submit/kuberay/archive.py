"""The user's code as a zip file that fits in a ConfigMap."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

MOST_BYTES = 1_000_000  # Kubernetes' limit is 1 MiB

_NOT_CODE = {"pyvenv.cfg", "conda-meta", "journal.jsonl", "job.json"}  # what marks such a folder


def pack(root: Path, needed: Iterable[Path], patterns: Iterable[str]) -> bytes:
    """Python files and what is asked for. Any other file might hold a secret."""
    files = {*needed, *_python_files(root)}
    for pattern in patterns:
        is_inside = pattern and not pattern.startswith("/") and ".." not in pattern.split("/")
        found = [path for path in root.glob(pattern) if path.is_file()] if is_inside else []
        if not found:
            raise ValueError(f"include: {pattern!r} matches no file in {root}; mend or drop it")
        files.update(found)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(files):
            # Below one folder, which Ray strips.
            archive.write(file, "code" / file.relative_to(root))
            if buffer.tell() > MOST_BYTES:
                break
    if buffer.tell() > MOST_BYTES:
        largest = max(files, key=lambda file: file.stat().st_size)
        raise ValueError(
            f"the code in {root} exceeds a ConfigMap's 1 MB, and its largest file is {largest}; "
            "put data on the volume and libraries in the image"
        )
    return buffer.getvalue()


def _python_files(root: Path) -> Iterator[Path]:
    """Those below `root`, but not in hidden folders, Python environments or studies."""
    for folder, subfolders, names in os.walk(root):
        if Path(folder) != root and _NOT_CODE & {*names, *subfolders}:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        paths = (Path(folder, name) for name in names if name.endswith(".py"))
        yield from filter(Path.is_file, paths)
