"""`parbo ask` and `parbo tell`: a study that is driven from the shell."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parbo.cli.arguments import is_sweep_file, study_argument, study_folder
from parbo.errors import SpaceExhausted, StudyInUse

if TYPE_CHECKING:
    from parbo.space.space import Space
    from parbo.study.study import Study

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
    from parbo.run.commands import Obedience
    from parbo.views.export import plain

    folder = study_folder(source)
    with _from_sweep(source, folder) if is_sweep_file(source) else _for_asking(folder) as study:
        Obedience(study).obey()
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
@click.option("--replace", is_flag=True, help="Correct the result of a trial that has finished.")
def tell(
    folder: Path, trial_id: int, result: str | None, failed: str | None, replace: bool
) -> None:
    """Record the result of a trial that ask proposed. RESULT is a number or a JSON object.

    \b
    Examples:
      parbo tell runs/bread 0 7.5
      parbo tell runs/bread 1 '{"taste": 8, "hours": 14}'
      parbo tell runs/bread 2 --failed "the oven broke"
      parbo tell runs/bread 0 6.5 --replace
    """
    from parbo import checks
    from parbo.record.journal import read_definition
    from parbo.space.space import Space
    from parbo.sweep.output import read_result
    from parbo.views import text

    if (result is None) == (failed is None):
        raise ValueError(f"give either the result of trial {trial_id}, or --failed and the reason")
    if replace and failed is not None:
        raise ValueError("--replace needs a result; to withdraw one, replace it with nan")
    value = None if result is None else read_result(result)
    if result is not None and value is None:
        raise ValueError(
            f"the result {checks.show(result)} is neither a number nor a JSON object; "
            "write 0.25 or '{\"loss\": 0.25}'"
        )
    with _open(Space.from_description(read_definition(folder).space), {"path": folder}) as study:
        if failed is None:
            trial = study.tell(trial_id, value, replace=replace)
        else:
            trial = study.fail(trial_id, failed)
    outcome = text.outcome_text(study.history, trial)
    click.echo(f"{outcome} | {text.lead_text(study.history)}")


def _from_sweep(file: Path, folder: Path) -> Study:
    """The file states the whole question, so what it leaves out is removed from the study."""
    from parbo import checks
    from parbo.options import WHOLE_QUESTION, StudyOptions, declared
    from parbo.sweep import file as sweep

    found = sweep.read(file, needs_objective=False)
    options = {name: v for name, v in found.options.items() if name in declared(StudyOptions)}
    with checks.at(str(file)):
        options = dict.fromkeys(WHOLE_QUESTION) | found.with_code(options) | {"path": folder}
        study = _open(found.space, options)
        study.enqueue_default()
        for params in found.options.get("enqueue", ()):
            study.enqueue(params)
    return study


def _for_asking(folder: Path) -> Study:
    from parbo.record.journal import read_definition
    from parbo.space.space import Space
    from parbo.study.format_1 import search_options

    definition = read_definition(folder)
    search = search_options(definition, folder)
    code = [name for name, value in search.items() if value is None]
    if definition.has_rule:
        code.append("valid")
    if code:
        raise ValueError(
            f"the study in {folder} uses code for {code[0]!r}, and opening a folder "
            "runs none; give its sweep file instead"
        )
    return _open(Space.from_description(definition.space), search | {"path": folder})


def _open(space: Space, options: dict[str, Any]) -> Study:
    """Waits its turn behind other asks and tells, but not behind a driver."""
    from parbo.record.journal import read_history
    from parbo.study.study import Study

    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return Study(space, **options)
        except StudyInUse:
            if read_history(options["path"]).runs.is_open or time.monotonic() > deadline:
                raise
