"""The real driver, study and journal, under seeded schedules of faults on a simulated clock."""

import logging
import random
from collections import Counter
from dataclasses import replace

import pytest

import parbo
from parbo.options import RunOptions
from parbo.record import journal
from parbo.record.trial import FINISHED, MOST_TRIALS
from parbo.run import inbox
from parbo.run.driver import Driver
from parbo.run.executors.simulated import SimulatedExecutor
from parbo.run.failures import MOST_LOSSES
from parbo.run.worker.evaluation import Outcome
from parbo.study.recorder import Recorder
from tests.support import PLANE, bowl

STEPS = 4


class Killed(BaseException):
    pass


class Disk:
    """Stands in for a journal. The driver dies just before or after one of its writes."""

    def __init__(self, rng):
        self.events, self.is_dead, self._rng = [], False, rng

    def append(self, event):
        self.is_dead |= self._rng.random() < 0.01
        if not self.is_dead:
            self.events.append(journal._decode(journal.encode(event).strip()))
        self.is_dead |= self._rng.random() < 0.01
        if self.is_dead:
            raise Killed


class FaultyExecutor(SimulatedExecutor):
    def __init__(self, world):
        super().__init__(self._train, world.workers)
        self._world, self._rng = world, world.rng
        self._offset = world.now + self._rng.choice([0, 1e6])  # the driver may be down for days

    def _train(self, params):
        curve = [(step, bowl(params) + 1 / step) for step in range(1, STEPS + 1)]
        return bowl(params), self._rng.uniform(1, 10), curve if self._world.max_step else []

    def capacity(self, wanted):
        return self._rng.randint(0, super().capacity(wanted))

    def submit(self, attempt):
        self._world.submitted(attempt)
        super().submit(attempt)
        if self._rng.random() < 0.15:  # a node is cut off: its steps and its result still come
            at = self.now() + self._rng.uniform(0, 10)
            super().deliver(attempt, Outcome.failed(at, "lost", "node lost"))

    def deliver(self, attempt, news):
        if isinstance(news, Outcome) and self._rng.random() < 0.15:
            news = Outcome.failed(news.at, "crashed", "crashed")
        super().deliver(attempt, news)
        if self._rng.random() < 0.15:
            super().deliver(attempt, replace(news, at=news.at + self._rng.uniform(0, 20)))


class World:
    """What outlives a driver: the disk, the time, and what the user has been shown."""

    def __init__(self, seed, sampler, max_step):
        self.rng = rng = random.Random(seed)
        self.sampler, self.max_step = sampler, max_step
        self.workers, self.budget = rng.randint(1, 6), rng.randint(6, 14)
        self.disk, self.now = Disk(rng), 0.0
        self.params, self.shown, self.study = {}, {}, None
        self.folder = None

    def steer(self, driver):
        pass

    def submitted(self, attempt):
        if attempt.trial_id > MOST_TRIALS:  # a probe
            return
        assert self.params.setdefault(attempt.trial_id, attempt.params) == attempt.params
        assert attempt.trial_id not in self.shown or attempt.fresh_starts
        assert self.study.history.counts["running"] <= self.workers

    def show(self, trial):
        if trial.state != "failed":  # a failure may be taken back
            assert trial.id not in self.shown or self.study.history.folders.fresh_starts[trial.id]
            self.shown[trial.id] = trial

    def reopen(self):
        study = parbo.Study(PLANE, seed=0, sampler=self.sampler, max_step=self.max_step)
        for event in self.disk.events:
            study.history.apply(event)
        study.path, study.recorder = self.folder, Recorder(study.history, self.disk)
        self.disk.is_dead = False
        return study

    def run_a_driver(self):
        self.study, executor = self.reopen(), FaultyExecutor(self)
        options = RunOptions(
            trials=self.budget,
            time_limit=1e5,
            workers=self.workers,
            retries=self.rng.randint(0, 1),
            synchronous=self.rng.random() < 0.2,
            callback=self.show,
        )
        stop_at = executor.now() + self.rng.expovariate(1 / 100)

        def interruption():
            return "interrupted" if executor.now() > stop_at else None

        try:
            Driver(
                self.study, executor, options, interruption=interruption, companions=[self.steer]
            ).run()
        except Killed:
            return "killed"
        except parbo.RunFailed:  # crashes at random can look like an outage
            return "gave up"
        finally:
            self.now = executor.now()
        return self.study.stop_reason


def simulate(seeds, sampler="random", max_step=None):
    seen = Counter()
    for seed in seeds:
        world = World(seed, sampler, max_step)
        while (end := world.run_a_driver()) in ("killed", "interrupted", "gave up"):
            seen[end] += 1
        trials = world.reopen().trials
        assert end == "trials", seed
        assert trials == world.study.trials, seed
        assert [trial.id for trial in trials] == list(range(world.budget)), seed
        assert all(trials[trial.id] == trial for trial in world.shown.values()), seed
        endings = [e.id for e in world.disk.events if getattr(e, "state", "") in FINISHED[:2]]
        assert sorted(endings) == [trial.id for trial in trials if trial.state != "failed"], seed
        assert len({tuple(trial.params.values()) for trial in trials}) == world.budget, seed
        for trial in trials:
            assert trial.error in (None, "crashed"), seed
            assert trial.state != "done" or trial.value == bowl(trial.params), seed
            assert trial.state != "pruned" or trial.value == world.study.curve(trial)[-1][1], seed
        seen.update(trial.state for trial in trials)
    return seen


@pytest.fixture(autouse=True)
def quietly(caplog):
    caplog.set_level(logging.ERROR, "parbo")


@pytest.mark.slow
def test_no_result_is_lost_or_doubled_and_the_budget_is_exact():
    seen = simulate(range(1000))
    assert min(seen[kind] for kind in ("done", "failed", "killed", "interrupted")) > 100
    assert seen["gave up"] <= 10


@pytest.mark.slow
def test_the_same_holds_for_the_model_with_pruning():
    seen = simulate(range(25), "bayes", STEPS)
    assert set(seen) >= {"done", "pruned", "failed", "killed", "interrupted"}


@pytest.mark.slow
def test_the_same_holds_when_trials_are_pruned_at_random(monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(parbo.Study, "is_hopeless", lambda *_: rng.random() < 0.1)
    assert simulate(range(300), max_step=STEPS)["pruned"] > 300


def test_a_trial_that_takes_its_node_down_each_time_fails_in_the_end():
    class Deadly(SimulatedExecutor):
        def deliver(self, attempt, news):
            if isinstance(news, Outcome) and attempt.trial_id == 1:
                news = Outcome.failed(news.at, "lost", "node lost")
            super().deliver(attempt, news)

    study = parbo.Study(PLANE, sampler="random")
    Driver(study, Deadly(lambda params: (1, 1), 2), RunOptions(trials=3)).run()
    errors = [trial.error for trial in study.trials]
    assert errors == [None, f"lost {MOST_LOSSES + 1} times: node lost", None]


def test_a_trial_that_gets_further_between_losses_is_never_given_up():
    losses = iter(range(30, 0, -1))

    class Preempted(SimulatedExecutor):
        def deliver(self, attempt, news):
            if isinstance(news, Outcome) and (loss := next(losses, None)):
                news = replace(Outcome.failed(news.at, "lost", "out of time"), steps=[(1, loss)])
            super().deliver(attempt, news)

    study = parbo.Study(PLANE, sampler="random")
    Driver(study, Preempted(lambda params: (0, 1), 1), RunOptions(trials=1)).run()
    assert study.best.value == 0


class SteeredWorld(World):
    """A user sends commands at random, while drivers are killed around them."""

    def __init__(self, seed, folder):
        super().__init__(seed, "random", None)
        self.folder, self.sent = folder, {}
        self.workers = 6  # the most that a command sets
        folder.mkdir()

    def steer(self, driver):
        rng, history = self.rng, driver.history
        if len(self.sent) < 8 and rng.random() < 0.2:
            trial_id = rng.randint(0, history.next_id)
            command = rng.choice(
                [
                    inbox.Enqueue({"x": rng.uniform(-1, 1.2), "y": rng.random()}),
                    inbox.Set({"workers": rng.randint(0, 6)}, history.run.at),
                    inbox.StopTrial(trial_id),
                    inbox.Retry([trial_id]),
                ]
            )
            self.sent[inbox.Inbox(self.folder).send(command)] = command

    def submitted(self, attempt):
        assert self.study.history.counts["running"] <= self.workers


@pytest.mark.slow
def test_a_command_is_applied_exactly_once_or_refused_whatever_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    seen = Counter()
    for seed in range(300):
        world = SteeredWorld(seed, tmp_path / str(seed))
        box = inbox.Inbox(world.folder)
        while world.run_a_driver() != "trials" or any(box.pending()):
            pass
        trials = world.reopen().trials
        assert trials == world.study.trials, seed
        assert sum(trial.state in FINISHED for trial in trials) >= world.budget, seed
        assert all(t.value == bowl(t.params) for t in trials if t.state == "done"), seed
        effects = Counter(getattr(event, "command", None) for event in world.disk.events)
        for command_id, command in world.sent.items():
            accepted = box.take_reply(command_id).accepted
            assert effects[command_id] == accepted, seed
            seen[type(command), accepted] += 1
            if isinstance(command, inbox.Enqueue):
                assert sum(trial.params == command.params for trial in trials) == accepted, seed
    assert len(seen) == 8
