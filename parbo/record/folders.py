"""The folders that trials write to, below a study's `trials`."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

NAME = "trials"


class Folders:
    """Trial 7 writes to `7`. Each time it starts afresh, that becomes `7.old1`, `7.old2`, ..."""

    def __init__(self, study: Path | None) -> None:
        self.root = None if study is None else study / NAME
        self.fresh_starts: Counter[int] = Counter()
        self._prefix = None if study is None else f"{self.root}{os.sep}"

    def current(self, trial_id: int) -> str | None:
        return self._prefix and f"{self._prefix}{trial_id}"

    def last_aside(self, trial_id: int) -> str | None:
        return self._prefix and f"{self._prefix}{trial_id}.old{self.fresh_starts[trial_id]}"

    def move_aside(self, trial_id: int) -> None:
        """Complete a trial's latest fresh start. A second call changes nothing."""
        current, aside = self.current(trial_id), self.last_aside(trial_id)
        if current and aside and self.fresh_starts[trial_id] and not os.path.exists(aside):
            os.makedirs(current, exist_ok=True)  # so that `aside` shows that it has been done
            os.rename(current, aside)
