"""`parbo ask` and `parbo tell`: a study that is driven from the shell."""

from __future__ import annotations

import inspect
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parbo.cli.arguments import is_sweep_file, study_argument, study_folder
from parbo.errors import SpaceExhausted, StudyInUse

if TYPE_CHECKING:
    from parbo.record.history import History
    from parbo.study.study import Study

# The sweep file's options that a journal does not hold, so that `ask` on the folder obeys them.
_SEARCH_FILE = "search.json"
_WAIT_SECONDS = 120


@click.command()
@click.argument("source", metavar="STUDY", type=Path)
@click.option("-n", "--count", type=int, default=1, help="Trials to run side by side.")
def ask(source: Path, count: int) -> None:
    """Propose what to try next. It prints a JSON line for each trial, with its id and its params.

    Given a sweep file, which needs no objective, it creates the study if there is none.

    \b
    Examples:
      parbo ask bread.toml
      parbo ask runs/bread --count 4
    """
    from parbo.record.trial import trial_seed
    from parbo.views.export import plain

    folder = study_folder(source)
    with _from_sweep(source, folder) if is_sweep_file(source) else _for_asking(folder) as study:
        try:
            trials = study.ask_batch(count)
        except SpaceExhausted as error:
            raise ValueError(f"{error}; widen the space, or set allow_repeats") from None
    for trial in trials:
        seed = trial_seed(study.history.definition.seed, trial.id)
        click.echo(json.dumps({"id": trial.id, "params": plain(trial.params), "seed": seed}))


@click.command(context_settings={"ignore_unknown_options": True})  # so that -0.5 is a result
@study_argument
@click.argument("trial_id", metavar="ID", type=int)
@click.argument("result", required=False)
@click.option("--failed", metavar="WHY", help="Record that the trial has no result.")
def tell(folder: Path, trial_id: int, result: str | None, failed: str | None) -> None:
    """Record the result of a trial that ask proposed. RESULT is a number or a JSON object.

    \b
    Examples:
      parbo tell runs/bread 0 7.5
      parbo tell runs/bread 1 '{"taste": 8, "hours": 14}'
      parbo tell runs/bread 2 --failed "the oven broke"
    """
    from parbo import checks
    from parbo.record.journal import read_history
    from parbo.sweep.command import read_result
    from parbo.views import text

    if (result is None) == (failed is None):
        raise ValueError(f"give either the result of trial {trial_id}, or --failed and the reason")
    value = None if result is None else read_result(result)
    if result is not None and value is None:
        raise ValueError(
            f"the result {checks.show(result)} is neither a number nor a JSON object; "
            "write 0.25 or '{\"loss\": 0.25}'"
        )
    with _from_folder(folder, read_history(folder)) as study:
        trial = study.tell(trial_id, value) if failed is None else study.fail(trial_id, failed)
    outcome = text.outcome_text(study.history, trial)
    click.echo(f"{outcome} | {text.lead_text(study.history)}")


def _from_sweep(file: Path, folder: Path) -> Study:
    from parbo import checks
    from parbo.study.study import Study
    from parbo.sweep import file as sweep

    found = sweep.read(file, needs_objective=False)
    accepted = inspect.signature(Study).parameters
    options = {name: value for name, value in found.options.items() if name in accepted}
    with checks.at(str(file)):
        loaded = found.with_code(options)
        study = _open(found.space, loaded | {"path": folder})
        for params in found.options.get("enqueue", ()):
            study.enqueue(params)
    stored = ("path", "goals", "seed", "constraints", "max_step", "allow_changes", "warm_start")
    search = {name: value for name, value in options.items() if name not in stored}
    (folder / _SEARCH_FILE).write_text(json.dumps(search))
    return study


def _for_asking(folder: Path) -> Study:
    from parbo.record.journal import read_history

    file, history = folder / _SEARCH_FILE, read_history(folder)
    search = json.loads(file.read_bytes()) if file.is_file() else {}
    code = [name for name, value in search.items() if isinstance(value, str) and ":" in value]
    if code or history.definition.has_rule:
        raise ValueError(
            f"the study in {folder} uses code for {[*code, 'valid'][0]!r}, and opening a folder "
            "runs none; give its sweep file instead"
        )
    return _from_folder(folder, history, **search)


def _from_folder(folder: Path, history: History, /, **search: Any) -> Study:
    stored = {n: getattr(history.definition, n) for n in ("goals", "constraints", "max_step")}
    return _open(history.space, search | stored | {"path": folder})


def _open(space: Any, options: dict[str, Any]) -> Study:
    """Waits its turn behind other asks and tells, but not behind a driver."""
    from parbo.record.journal import read_history
    from parbo.study.study import Study

    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return Study(space, **options)
        except StudyInUse:
            history = read_history(options["path"])
            if (history.run and not history.stop_reason) or time.monotonic() > deadline:
                raise
