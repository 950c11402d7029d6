"""Tells failures that depend on the params from those of a sick node or an outage.

When a node's trials keep failing, a point that has succeeded is run there again, as a probe. If
that works, the failures are real. If it fails as they did, the node is set aside and they are
taken back. If that happens on every node, it is an outage.
"""

from __future__ import annotations

import logging
import math
import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from parbo.errors import RunFailed
from parbo.record.events import Note
from parbo.record.results import Step
from parbo.record.trial import MOST_TRIALS, Trial, trial_seed
from parbo.run.executors.protocol import Attempt, Executor, Started
from parbo.run.worker.evaluation import Outcome
from parbo.study.study import Study

logger = logging.getLogger("parbo")

# Failures in a row. A probe costs little, and idle workers much, so the probe comes first.
_TO_PROBE = 3  # on one node
_TO_PAUSE_NODE = 6
_TO_PAUSE_ALL = 8  # anywhere. With the trials in flight, an outage then costs at most about 16
_FALSE_ALARM = 1e-3  # the chance that an objective which fails at random passes for an outage
_MOST_PROBES = 8
_SCRATCH = ".probe-"  # begins the name of a probe's folder
_GRACE_SECONDS = 2.0  # on top of twice the time that the failures took


@dataclass
class _Node:
    suspects: list[Trial] = field(default_factory=list)  # failures that no later success explains
    streak: int = 0  # failures since the last success or sound probe
    is_examined: bool = True  # whether a probe has come after the last suspect
    failed_probes: int = 0
    is_sick: bool = False


@dataclass
class _Probe:
    host: str
    suspects: list[Trial]
    last_step: float  # the furthest that a suspect came
    deadline: float = math.inf


class Probes:
    """Watches each node's failures, and runs the probes."""

    def __init__(self, study: Study, executor: Executor) -> None:
        self.running: dict[Attempt, _Probe] = {}
        self._study, self._history, self._executor = study, study.history, executor
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)
        self._streak = 0  # failures anywhere since the last success or sound probe
        self._aside: set[str] = set()
        self._count = 0
        self._real_failures: Counter[tuple[str, ...]] = Counter()  # by cause
        self._verdict: Outcome | None = None  # of the last probe that showed a node to be sick
        self._successes = [t for t in self._history.trials.values() if self._has_worked(t)]

    def _has_worked(self, trial: Trial) -> bool:
        """Whether this version of the objective has given a result for the trial's params."""
        history = self._history
        has_run = trial.state == "done" and trial.node is not None
        return has_run and not (history.is_outdated(trial.id) or history.is_excluded(trial.id))

    def forget_outdated(self) -> None:
        self._successes = list(filter(self._has_worked, self._successes))

    @property
    def can_probe(self) -> bool:
        return bool(self._successes)

    @property
    def may_blame_a_node(self) -> bool:
        """Whether the failures so far could yet turn out to lie with a node, or an outage."""
        failing = {host for host, node in self._nodes.items() if node.suspects}
        return self.can_probe or (len(failing) == 1 and bool(self._executor.hosts() - failing))

    def take_back_unexamined(self) -> None:
        """The last run may have been cut off in an outage, before a probe could show that."""
        history = self._history
        if self._successes and history.stop_reason not in ("trials", "patience", "exhausted"):
            since = max(trial.ended or 0.0 for trial in self._successes)
            failed = [t for t in history.trials.values() if t.state == "failed" and t.node]
            if len(latest := [t for t in failed if (t.ended or 0.0) > since]) >= _TO_PROBE:
                self._take_back(latest)

    def follow(self, trial: Trial) -> None:
        """Take a trial that has finished."""
        if trial.node is None:
            return
        node = self._nodes[trial.node]
        if trial.state == "failed":
            node.suspects.append(trial)
            node.streak, node.is_examined = node.streak + 1, False
            self._streak += 1
            if node.is_sick:  # it was running there already
                self._take_back([trial])
            return
        # A trial that began before a failure may have had its data before they vanished.
        began, suspects, node.suspects = trial.started or 0.0, node.suspects, []
        for suspect in suspects:
            if (suspect.started or 0.0) > began or node.is_sick:
                node.suspects.append(suspect)
            else:
                self._real_failures[_group(suspect)] += 1
        node.streak = 0
        if self._verdict is None or began > self._verdict.at:
            self._streak = 0
        if self._has_worked(trial):
            self._successes.append(trial)

    @property
    def pauses_all(self) -> bool:
        return self.can_probe and self._streak >= _TO_PAUSE_ALL

    @property
    def has_doubts(self) -> bool:
        """Whether the run should not end yet, since a probe might still take failures back."""
        return bool(self.running) or (self.can_probe and bool(self._doubtful(is_ending=True)))

    @property
    def is_outage(self) -> bool:
        if self._verdict is None:
            return False
        hosts = self._executor.hosts()
        return bool(hosts) and all(self._nodes[host].is_sick for host in hosts)

    def error(self) -> RunFailed:
        assert self._verdict is not None
        return RunFailed(
            "trials that used to work now fail, and so does a point that has succeeded before; "
            "mend the cause and run it again, which tries them again. The error:\n"
            f"{self._verdict.error}"
        )

    def tend(self, is_ending: bool) -> None:
        """Start the probes that are due, and keep trials away from the nodes in doubt."""
        if not (self.running or self._aside or any(n.suspects for n in self._nodes.values())):
            return
        hosts = self._executor.hosts()
        for attempt in [a for a in self.running if a.node is not None and a.node not in hosts]:
            self._end(attempt)
        if self.can_probe:
            doubtful = self._doubtful(is_ending)
            if self.pauses_all and not doubtful:  # the failures' nodes are sick: are the others?
                doubtful = [host for host in sorted(hosts) if not self._nodes[host].is_sick]
            for host in doubtful:
                if all(probe.host != host for probe in self.running.values()):
                    self._start(host, is_there=host in hosts)
        aside = {host for host, node in self._nodes.items() if self._gets_no_trials(node)}
        if not self.can_probe and hosts <= aside:
            aside = set()  # nothing has worked anywhere, so no node is worse than another
        if aside != self._aside:
            self._aside = aside
            self._executor.set_aside(aside)

    def end_the_survivors(self) -> None:
        """A probe that has outlasted the failures has shown what it can."""
        for attempt, probe in list(self.running.items()):
            if self._executor.now() >= probe.deadline:
                self._acquit(self._end(attempt))

    @property
    def next_deadline(self) -> float:
        return min((probe.deadline for probe in self.running.values()), default=math.inf)

    def goes_on(self, attempt: Attempt, steps: list[Step]) -> bool:
        """Whether a probe has yet to come further than the failures did."""
        step, value = steps[-1]
        return math.isnan(value) or step <= self.running[attempt].last_step

    def hear(self, attempt: Attempt, news: Started | Outcome) -> None:
        if isinstance(news, Started):
            probe = self.running[attempt]
            longest = max(map(_seconds, probe.suspects))
            probe.deadline = self._executor.now() + 2 * longest + _GRACE_SECONDS
            return
        probe = self._end(attempt, is_over=True)
        node = self._nodes[probe.host]
        if news.cause is not None and news.cause.group in map(_group, probe.suspects):
            node.failed_probes += 1
            if node.failed_probes >= self._probes_needed(news.cause.group):
                self._condemn(probe.host, news, was_there=attempt.node is not None)
        else:
            self._acquit(probe)

    def end_all(self) -> None:
        for attempt in list(self.running):
            self._end(attempt)
        self._clear(f"{_SCRATCH}*")  # also those of a run that was killed

    def _doubtful(self, is_ending: bool) -> list[str]:
        """The hosts that need a probe. At the end of a run, one unexamined failure is enough."""
        is_strict = is_ending or self.pauses_all
        return [
            host
            for host, node in self._nodes.items()
            if node.suspects and not node.is_sick and not node.is_examined
            if is_strict or node.failed_probes or node.streak >= _TO_PROBE
        ]

    def _gets_no_trials(self, node: _Node) -> bool:
        if not self.can_probe:  # let the first trials try the other nodes
            return node.streak >= _TO_PROBE
        is_in_doubt = bool(node.suspects) and (node.failed_probes or node.streak >= _TO_PAUSE_NODE)
        return node.is_sick or bool(is_in_doubt)

    def _probes_needed(self, group: tuple[str, ...]) -> int:
        """So many that they would hardly all fail by chance, at the rate of this cause so far."""
        failures = self._real_failures[group] + 0.5
        rate = failures / (failures + len(self._successes) + 0.5)
        return min(math.ceil(math.log(_FALSE_ALARM) / math.log(rate)), _MOST_PROBES)

    def _start(self, host: str, is_there: bool) -> None:
        everywhere = [trial for node in self._nodes.values() for trial in node.suspects]
        suspects = self._nodes[host].suspects or everywhere
        # The quickest, but not the best: an objective may save a model under its params' name.
        known = min(self._successes, key=lambda t: (t is self._history.best, _seconds(t)))
        self._count += 1
        attempt = Attempt(
            MOST_TRIALS + self._count,  # no trial's id, since an objective may save under its id
            self._study.space.nest(known.params),
            trial_seed(self._history.definition.seed, known.id),
            folder=f"{_SCRATCH}{secrets.token_hex(4)}",
            node=host if is_there else None,
        )
        steps = [step for t in suspects for step, _ in self._history.curves.get(t.id, [])[-1:]]
        self.running[attempt] = _Probe(host, list(suspects), max(steps, default=-1.0))
        self._executor.submit(attempt)

    def _end(self, attempt: Attempt, is_over: bool = False) -> _Probe:
        if not is_over:
            self._executor.cancel(attempt)
        self._clear(attempt.folder)
        return self.running.pop(attempt)

    def _clear(self, pattern: str) -> None:
        root = self._history.folders.root
        for folder in root.glob(pattern) if root else ():
            shutil.rmtree(folder, ignore_errors=True)

    def _acquit(self, probe: _Probe) -> None:
        node = self._nodes[probe.host]
        node.streak = node.failed_probes = self._streak = 0
        node.is_examined = all(suspect in probe.suspects for suspect in node.suspects)

    def _condemn(self, host: str, verdict: Outcome, was_there: bool) -> None:
        assert verdict.cause is not None
        node = self._nodes[host]
        node.is_sick, self._verdict = True, verdict
        self._take_back(node.suspects)  # one outage may show in several places
        if was_there:
            why = f"a point that has succeeded before fails there: {verdict.cause.summary}"
            logger.warning("node %s gets no more trials, since %s", host, why)
            self._study.record(Note(self._executor.now(), "node", host, "aside", why))

    def _take_back(self, failures: Iterable[Trial]) -> None:
        for trial in failures:
            now = self._history.trials.get(trial.id)
            if now is not None and now.state == "failed" and not self._history.is_excluded(now.id):
                self._study.requeue(now)


def _group(failure: Trial) -> tuple[str, ...]:
    assert failure.cause is not None
    return failure.cause.group


def _seconds(trial: Trial) -> float:
    return (trial.ended or 0.0) - (trial.started or 0.0)
