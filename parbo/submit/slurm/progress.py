"""Whether a study has got anywhere during one run of its job."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from parbo.record import journal
from parbo.record.events import Record, Report
from parbo.record.reach import Reach
from parbo.record.trial import FINISHED


@dataclass
class Progress:
    """How far a study has come, over all attempts at its trials."""

    starts: int = 0
    endings: int = 0
    reach: Reach = field(default_factory=Reach)

    def is_beyond(self, earlier: Progress) -> bool:
        return self.endings > earlier.endings or self.reach != earlier.reach


def of(study: Path) -> Progress:
    progress = Progress()
    for event in journal.read(study).events if (study / journal.NAME).exists() else ():
        if isinstance(event, Record):
            progress.starts += event.state == "running"
            progress.endings += event.state in FINISHED
        elif isinstance(event, Report):
            progress.reach.extend(event.id, event.steps)
    return progress
