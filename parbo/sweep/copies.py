"""What a run keeps in its study's `code` folder, so that a job's next start runs the same code."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from pathlib import Path

from parbo.usercode import snapshot
from parbo.usercode.ledger import Deferred, Ledger
from parbo.usercode.snapshot import Snapshot


class Copies:
    """`job` is the job that this run is part of, and `start` tells that job's starts apart."""

    def __init__(self, study: Path, sweep_file: Path, job: str | None, start: str | None) -> None:
        self._study, self._start, self._job = study, start, [job, str(sweep_file)]
        self._folder = study / snapshot.FOLDER / f"notes-{os.getuid()}"
        self._latest = self._folder / "latest.json"
        latest = json.loads(self._latest.read_bytes()) if self._latest.exists() else {}
        # Two runs in one start of a job are a person's, who expects an edit to count.
        is_restart = job is not None and latest.get("job") == self._job and latest["start"] != start
        self.of_first_start: Path | None = study / latest["copy"] if is_restart else None
        self.is_kept = False
        self.ledger = Ledger(
            folder=str(self._folder),
            study=os.path.realpath(study),
            home=os.path.realpath(sweep_file.parent),
            run=latest["run"] if is_restart else f"modules-{secrets.token_hex(4)}",
        )
        self.import_notes = Deferred(self.ledger)

    def keep(self, code: Snapshot) -> None:
        """Save the copy, once. Call it when the study has accepted the run, before any trial."""
        if self.is_kept:
            return
        copy = str(code.save(self._study).relative_to(self._study))
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self.import_notes.write_down()
        for left_by_a_kill in self._folder.glob(f"{snapshot.PRIVATE_PREFIX}*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        latest = {"job": self._job, "start": self._start, "copy": copy, "run": self.ledger.run}
        draft = self._latest.with_suffix(".draft")
        draft.write_text(json.dumps(latest))
        draft.replace(self._latest)
        self.is_kept = True
