"""Progress on standard error: a live display in a terminal, a line per trial anywhere else."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from parbo.history import History
from parbo.trial import Trial
from parbo.views import text

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_REDRAW_SECONDS = 0.2


class Progress:
    def __init__(self, history: History, enabled: bool, live: bool) -> None:
        self._history = history
        self._enabled = enabled
        self._live: Live | None = None
        self._drawn = 0.0
        if enabled and live and sys.stderr.isatty():
            from rich import console
            from rich import live as rich_live

            self._live = rich_live.Live(
                console=console.Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )

    def __enter__(self) -> Self:
        if self._live is not None:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live is not None:
            with suppress(OSError):
                self._live.update(self._display())
                self._live.stop()

    def show(self, finished: Trial | None) -> None:
        with suppress(OSError):  # a closed pipe or terminal is no reason to end the run
            if self._live is None:
                if self._enabled and finished is not None:
                    print(f"{self._outcome(finished)} | {self._summary()}", file=sys.stderr)
            elif finished is not None and finished.state == "failed":
                self._live.console.print(self._outcome(finished), markup=False, emoji=False)
            elif time.monotonic() - self._drawn > _REDRAW_SECONDS:
                self._drawn = time.monotonic()
                self._live.update(self._display(), refresh=True)

    def _outcome(self, trial: Trial) -> str:
        if trial.state == "failed":
            return f"trial {trial.id} failed: {text.failure_text(trial)}"
        if trial.state == "pruned":
            return f"trial {trial.id} pruned"
        return f"trial {trial.id}: {trial.value:.6g}"

    def _summary(self) -> str:
        best = self._history.best
        so_far = f"best {best.value:.6g}" if best else ""
        words = [text.counts_text(self._history), so_far, self._time()]
        return " | ".join(filter(None, words))

    def _time(self) -> str:
        if self._history.stop_reason:
            return f"took {text.duration(self._history.seconds())}"
        left = text.seconds_left(self._history, time.time())
        return "" if left is None else f"{text.duration(left)} left"

    def _display(self) -> RenderableType:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        history = self._history
        spent, left = history.seconds(time.time()), text.seconds_left(history, time.time())
        share = spent / (spent + left) if left is not None and spent else 0.0
        bar = ProgressBar(total=1.0, completed=share, width=60)
        lines = [Text(), Text(" | ".join(filter(None, [text.counts_text(history), self._time()])))]
        if (best := history.best) is not None:
            where = f" at {text.params_text(history, best.params)}"
            lines.append(Text.assemble("best ", (f"{best.value:.6g}", "bold green"), where))
        return Group(bar, *lines)
