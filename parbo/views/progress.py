"""Progress on standard error: a live display in a terminal, a line per trial anywhere else."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.views import summary, text

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_REDRAW_SECONDS = 0.2  # quick enough to look live, and no load on the driver


class Progress:
    """Shows a run as it goes. `live` allows the display that redraws itself."""

    def __init__(self, history: History, enabled: bool, live: bool) -> None:
        self._history = history
        self._enabled = enabled
        self._live: Live | None = None
        self._drawn = 0.0
        if enabled and live and sys.stderr.isatty():
            from rich import console
            from rich import live as rich_live

            self._live = rich_live.Live(
                console=console.Console(stderr=True, highlight=False),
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
        """Call it with each trial that has finished, and with None to move the clock on."""
        with suppress(OSError):  # a closed pipe or terminal is no reason to end the run
            if self._live is None:
                if self._enabled and finished is not None:
                    history = self._history
                    words = [text.outcome_text(history, finished), text.counts_text(history)]
                    print(*words, text.lead_text(history), self._time(), sep=" | ", file=sys.stderr)
            elif finished is not None and finished.state == "failed":
                self._live.console.out(text.outcome_text(self._history, finished), style="red")
            elif time.monotonic() - self._drawn > _REDRAW_SECONDS:
                self._drawn = time.monotonic()
                self._live.update(self._display(), refresh=True)

    def _time(self) -> str:
        history, now = self._history, time.time()
        if history.stop_reason:
            return f"took {text.duration(history.seconds())}"
        left = summary.seconds_left(history, now)
        spent = f"{text.duration(history.seconds(now))} so far"
        return spent if left is None else f"{text.duration(left)} left"

    def _display(self) -> RenderableType:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        history, now = self._history, time.time()
        spent, left = history.seconds(now), summary.seconds_left(history, now)
        share = spent / (spent + left) if left is not None and spent else 0.0
        budget = f"/{history.run.trials}" if history.run and history.run.trials else ""
        top = Table.grid(padding=(0, 1))
        top.add_column(no_wrap=True)
        top.add_column(max_width=40)
        top.add_column(no_wrap=True)
        bar = ProgressBar(total=1.0, completed=share, complete_style="blue", finished_style="green")
        top.add_row(f"{history.finished}{budget}", bar, self._time())
        lead = Text(text.lead_text(history), "bold green" if history.front else "dim")
        lines = [Text(text.counts_text(history)), lead]
        if (best := history.best) is not None:
            lead.append(f" in trial {best.id}", "not bold default")
            lines.append(Text(text.params_text(history, best), "dim"))
        if summary.gain_on_default(history) is not None:
            lines.append(Text(f"the default, {text.default_text(history)}", "dim"))
        if aside := history.nodes_aside:
            lines.append(Text(f"set aside: {text.printable(', '.join(aside))}", "yellow"))
        if jobs := text.jobs_text(history):
            lines.append(Text(f"jobs: {jobs}", "dim"))
        return Group(top, *lines)
