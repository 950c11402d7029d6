"""Commands that steer a study from any host that sees its folder."""

from __future__ import annotations

import itertools
import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parbo.cli import jobs
from parbo.cli.arguments import flags, study_argument
from parbo.run.interrupts import STOP_FILE

if TYPE_CHECKING:
    from parbo.record.history import History
    from parbo.run.inbox import Command
    from parbo.space.space import Space

_WAIT_SECONDS = 60  # a driver is deaf while Ray starts, or while a callback runs
_POLL_SECONDS = 0.05


@click.command()
@study_argument
@click.argument("params")
def enqueue(folder: Path, params: str) -> None:
    """Try PARAMS next. They are a JSON object; a parameter that is left out takes its default.

    \b
    Example:
      parbo enqueue runs/svm '{"C": 10, "kernel": "rbf"}'
    """
    from parbo.record.journal import read_history
    from parbo.run.inbox import Enqueue

    try:
        given = json.loads(params)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"the params are not JSON ({error}); write '{{\"lr\": 0.01}}', with both kinds of quote"
        ) from None
    history = _of_queued_job(folder) or read_history(folder)
    space = history.space
    checked = space.check(space.complete(_with_objects(space, given)))
    _send(folder, history, Enqueue(space.store(checked)))


def _of_queued_job(folder: Path) -> History | None:
    """Until a study's first job starts, its space is only in the copy of its sweep file."""
    from parbo.record import journal
    from parbo.usercode import snapshot

    if (folder / journal.NAME).exists():
        return None
    copies = sorted(folder.glob(f"{snapshot.FOLDER}/*/*.toml"), key=os.path.getmtime)
    if not copies:
        return None
    from parbo.study.study import Study
    from parbo.sweep import file as sweep

    return Study(sweep.read(copies[-1]).space).history


def _with_objects(space: Space, given: Any) -> Any:
    """JSON has no tuples or classes, so such a choice is given as `parbo export` writes it."""
    from parbo.views.export import plain

    if not isinstance(given, dict):
        return given
    params = space.flat(given)
    for name in params.keys() & space.listed.keys():
        values = space.listed[name].values
        alike = [v for v in values if json.dumps(plain(v)) == json.dumps(params[name])]
        if len(alike) == 1:
            params[name] = alike[0]
    return params


@click.command("set")
@study_argument
@flags("trials", "time_limit", "workers")
def set_limits(folder: Path, **limits: Any) -> None:
    """Change a limit of a run that is live or queued. It holds through its job's requeues.

    \b
    Example:
      parbo set runs/svm --trials 400 --workers 16
    """
    from parbo.record import journal
    from parbo.run.commands import check_limits
    from parbo.run.inbox import Inbox, Set
    from parbo.submit.job import find_job

    limits = check_limits({name: value for name, value in limits.items() if value is not None})
    job = find_job(folder)
    if _has_driver(folder):
        history = _once_begun(folder)
        if history.run is not None and history.runs.is_open:
            _send(folder, history, Set(limits, history.run.at, history.run.job))
            return
    if job is None or not job.state().active:
        if job is None:
            journal.find(folder)
        raise ValueError(
            f"the study in {folder} has no run that is live or queued; "
            "give the limit when you run it again"
        )
    if job.scheduler != "slurm" and not (folder / journal.NAME).exists():
        raise ValueError(f"the study is in {job.study} on the cluster; send the command there")
    Inbox(folder).send(Set(limits, job=job.key))
    click.echo(f"Saved for {job}, which will apply it as it starts.")


@click.command()
@study_argument
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
@click.option("--failed", is_flag=True, help="Every trial that has failed.")
def retry(folder: Path, ids: tuple[int, ...], failed: bool) -> None:
    """Run finished trials again from the start. An old result stands until there is a new one.

    \b
    Examples:
      parbo retry runs/svm 12 17
      parbo retry runs/svm --failed
    """
    from parbo.record.journal import read_history
    from parbo.run.inbox import Retry

    if not ids and not failed:
        raise ValueError("name the trials to run again by their ids, or give --failed")
    history = read_history(folder)
    failures = [trial.id for trial in history.by_id if failed and trial.state == "failed"]
    if chosen := [*ids, *itertools.filterfalse(history.is_excluded, failures)]:
        _send(folder, history, Retry(chosen))
    else:
        click.echo("Every failed trial is excluded." if failures else "No trial has failed.")


@click.command()
@study_argument
@click.option("--trial", "trial_id", type=int, metavar="ID", help="End just this trial, as pruned.")
def stop(folder: Path, trial_id: int | None) -> None:
    """End a study's run, which can be resumed; or one of its trials.

    \b
    Examples:
      parbo stop runs/svm
      parbo stop runs/svm --trial 12
    """
    from parbo.record.claim import Claim
    from parbo.record.journal import find, read_history
    from parbo.run.inbox import StopTrial

    if trial_id is not None:
        _send(folder, read_history(folder), StopTrial(trial_id))
        return
    claim = Claim(folder)
    if claim.writer() is None:
        if not jobs.cancel(folder):
            click.echo(f"The study in {find(folder).parent} is not running.")
        return
    deadline = time.monotonic() + _WAIT_SECONDS
    while (writer := claim.writer()) is not None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{writer} has not stopped within {_WAIT_SECONDS} s; kill it")
        (folder / STOP_FILE).touch()  # each time: a driver that is starting clears old requests
        time.sleep(_POLL_SECONDS)
    (folder / STOP_FILE).unlink(missing_ok=True)
    jobs.await_end(folder)
    click.echo(f"Stopped; all is saved. To resume, run it again with the path {folder}")


def _has_driver(folder: Path) -> bool:
    from parbo.run.inbox import Inbox

    return Inbox(folder).has_listener()


def _once_begun(folder: Path) -> History:
    """The history, when a driver that is still starting Ray has begun its run."""
    from parbo.record.journal import read_history

    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        history = read_history(folder)
        if history.runs.is_open or not _has_driver(folder) or time.monotonic() > deadline:
            return history
        time.sleep(10 * _POLL_SECONDS)


def _send(folder: Path, history: History, command: Command) -> None:
    """Hand a command to the study's run, and print its reply. A refusal raises."""
    from parbo.record.journal import read_history
    from parbo.run.commands import check
    from parbo.run.inbox import Inbox, Reply, Set

    check(command, history)
    inbox, deadline = Inbox(folder), time.monotonic() + _WAIT_SECONDS
    command_id, reply, is_live = inbox.send(command), None, True
    while reply is None and is_live and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        is_live = _has_driver(folder)  # first, so that a last reply is not missed
        reply = inbox.take_reply(command_id)
    if reply is None and is_live:
        reply = Reply(True, "Saved. The run is busy, and will carry it out when it can.")
    elif reply is None and not isinstance(command, Set):
        reply = Reply(True, "Saved. The study is not running, so its next run will carry it out.")
    elif reply is None:
        inbox.withdraw(command_id)
        is_applied = command_id in read_history(folder).commands
        reply = Reply(is_applied, "Done." if is_applied else "the run has ended; nothing was set")
    if not reply.accepted:
        raise ValueError(reply.text)
    click.echo(reply.text)
