"""Whether a study has got anywhere during one run of its job."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from parbo.record import journal
from parbo.record.events import Record, Report


@dataclass
class Progress:
    """How far a study has come, over all attempts at its trials."""

    starts: int = 0
    endings: int = 0
    # By trial: its furthest step, and its highest and lowest value. The values count too, since a
    # command's steps may be numbered from 1 again when it goes on from a checkpoint.
    reach: dict[tuple[int, str], float] = field(default_factory=dict)

    def is_beyond(self, earlier: Progress) -> bool:
        """A trial that begins anew, and repeats its steps, has got nowhere."""
        return self.endings > earlier.endings or self.reach != earlier.reach

    def add_step(self, trial_id: int, step: float, value: float | None) -> None:
        marks = {"step": step} if value is None else {"step": step, "high": value, "low": -value}
        for name, mark in marks.items():
            self.reach[trial_id, name] = max(mark, self.reach.get((trial_id, name), mark))


def of(study: Path) -> Progress:
    progress = Progress()
    for event in journal.read(study).events if (study / journal.NAME).exists() else ():
        if isinstance(event, Record):
            progress.starts += event.state == "running"
            progress.endings += event.state in ("done", "pruned", "failed")
        elif isinstance(event, Report):
            for step, value in event.steps:
                progress.add_step(event.id, step, value)
    return progress
