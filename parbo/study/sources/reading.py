"""Picks the reader for a path."""

from __future__ import annotations

from pathlib import Path

from parbo.record import journal
from parbo.record.goals import Goals
from parbo.space.space import Space
from parbo.study.sources.folder import StudyFolder
from parbo.study.sources.source import Source
from parbo.study.sources.table import Table


def source_path(source: object) -> Path:
    return journal.check_path(source, "a study's folder or a CSV file")


def read_source(path: Path, space: Space, goals: Goals) -> Source:
    try:
        if path.is_dir():
            return StudyFolder(journal.read_history(path), space, goals)
        return Table(path, space, goals)
    except OSError as error:
        raise ValueError(f"cannot read it ({error.strerror}); mend the path or drop it") from None
