"""What each command of the inbox does to a study.

A command's whole effect is one event, which carries its id. So it is applied exactly once,
whatever is killed before the reply is written.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from parbo import checks
from parbo.errors import StudyInUse
from parbo.options import RunOptions
from parbo.record import events
from parbo.record.history import History
from parbo.record.trial import FINISHED, Trial
from parbo.run.inbox import Command, Enqueue, Inbox, Reply, Retry, Set, StopTrial
from parbo.run.limits import CHANGEABLE

if TYPE_CHECKING:
    from parbo.study.study import Study

logger = logging.getLogger("parbo")

_LOOK_SECONDS = 0.25  # between listings of the inbox, which may be on a busy file server


def check(command: Command, history: History) -> None:
    """Refuse what a study in this state cannot do. A sender checks this too, to hear at once."""
    match command:
        case Enqueue(params):
            history.space.check(history.space.complete(history.space.restore(params)))
        case Set(limits):
            check_limits(limits)
        case StopTrial(trial_id):
            if (state := _find(history, trial_id).state) in FINISHED:
                raise ValueError(f"trial {trial_id} is already {state}; see `parbo status`")
        case Retry(ids):
            for trial_id in ids:
                if (state := _find(history, trial_id).state) not in FINISHED:
                    raise ValueError(f"trial {trial_id} is {state}; retry it when it has finished")
                if history.is_excluded(trial_id) or history.trials[trial_id].imported:
                    raise ValueError(
                        f"trial {trial_id} was imported, or lies outside what the study now "
                        "searches, so it cannot run; leave it out"
                    )


def check_limits(limits: dict[str, Any]) -> dict[str, Any]:
    checks.all_of("limit", limits, CHANGEABLE)
    if not limits or None in limits.values():
        raise ValueError("give a value for --trials, --workers or --time-limit")
    options = RunOptions.of(limits)
    if options.workers == 0:
        raise ValueError("workers must be at least 1; to end the run, use `parbo stop`")
    return {name: getattr(options, name) for name in limits}


def _find(history: History, trial_id: int) -> Trial:
    if trial_id not in history.trials:
        raise ValueError(f"the study has no trial {trial_id}; `parbo export` lists them")
    return history.attempt(trial_id)


class Obedience:
    """The writer's end of the inbox. `cancel` ends the attempt of a trial that is stopped."""

    def __init__(self, study: Study, cancel: Callable[[int], None] = lambda trial_id: None) -> None:
        self._study, self._cancel = study, cancel
        self._inbox = None if study.path is None else Inbox(study.path)
        self._stopped: list[Trial] = []
        self._looked_at = -math.inf
        if self._inbox is not None:
            self._inbox.clear_old_replies()

    def are_waiting(self) -> bool:
        return self._inbox is not None and any(self._inbox.pending())

    def obey(self) -> None:
        """Carry out and answer the commands that have come."""
        now, history = self._study.clock(), self._study.history
        if self._inbox is None or abs(now - self._looked_at) < _LOOK_SECONDS:
            return
        self._looked_at = now
        for command_id, command in self._inbox.pending():
            if isinstance(command, Set) and not history.runs.is_open:
                continue  # `parbo ask` leaves it for the job that is queued
            reply = self._reply(command_id, command)
            if not reply.accepted:  # its sender may be long gone
                logger.warning("a command is refused: %s", reply.text)
            self._inbox.answer(command_id, reply)

    def take_stopped(self) -> list[Trial]:
        """The trials that commands have ended since the last call."""
        stopped, self._stopped = self._stopped, []
        return stopped

    def _reply(self, command_id: str, command: Command | None) -> Reply:
        if command_id in self._study.history.commands:
            return Reply(True, "Done.")
        if command is None:
            return Reply(False, "the run cannot read this command; use its version of parbo")
        try:
            check(command, self._study.history)
            return Reply(True, self._carry_out(command_id, command))
        except StudyInUse:
            raise
        except (KeyError, TypeError, ValueError) as error:
            return Reply(False, str(error))

    def _carry_out(self, command_id: str, command: Command) -> str:
        study, history = self._study, self._study.history
        match command:
            case Enqueue(params):
                trial = study.enqueue(study.space.restore(params), command=command_id)
                if command_id not in history.commands:
                    return f"The study has these params already: trial {trial.id} is {trial.state}."
                return f"Trial {trial.id} is queued."
            case Set(limits, run_at, job):
                run = history.run
                if run is None or not (run.at == run_at or (job and run.job == job)):
                    raise ValueError("the run that it was meant for has ended; send it again")
                if run.workers == 0 and "workers" in limits:
                    raise ValueError("this run has workers=0, and so no Ray; stop it and resume")
                checked = check_limits(limits)
                study.record(events.SetLimits(checked, command_id))
                return f"Set {', '.join(f'{name} to {n:.10g}' for name, n in checked.items())}."
            case StopTrial(trial_id):
                if trial_id in history.retried:  # its old result stands
                    study.record(events.Drop(trial_id, command_id))
                else:
                    self._stopped.append(study.prune(trial_id, command=command_id))
                self._cancel(trial_id)
                return f"Trial {trial_id} is stopped."
            case Retry(ids):
                ids = sorted(set(ids))
                study.record(events.Retry(ids, command_id))
                for trial_id in ids:
                    history.folders.move_aside(trial_id)
                return f"Queued to run again: {checks.show(ids)}."
