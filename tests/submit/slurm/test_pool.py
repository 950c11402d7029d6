"""The pool of worker jobs, against a make-believe Slurm and Ray. tests/cluster has real ones."""

import itertools
import math
import random
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from parbo.errors import RunFailed
from parbo.submit.programs import Refused
from parbo.submit.slurm import controller
from parbo.submit.slurm.controller import Listed
from parbo.submit.slurm.template import WorkerTemplate

pytestmark = pytest.mark.slow  # the pool imports Ray


class Site:
    """A queue, the nodes that its jobs have lent, and a driver that wants some workers."""

    def __init__(self, folder, monkeypatch, jobs, trials_per_job):
        from parbo.submit.slurm import loans, pool

        self.jobs, self.loans, self.excluded, self.drained = {}, {}, [], set()
        self.wanted, self.listings = 100, 0
        self.trouble = lambda call: None
        self.history = SimpleNamespace(run=None, nodes_aside={}, finished=0)
        self._ids, self._holds, self._loan = itertools.count(1), trials_per_job, loans.Loan
        monkeypatch.setattr(controller, "sbatch", self._sbatch)
        monkeypatch.setattr(controller, "workers", self._squeue)
        monkeypatch.setattr(controller, "ask", self._scancel)
        monkeypatch.setattr(loans, "current", lambda resources: dict(self.loans))
        monkeypatch.setattr(loans, "drain", lambda loan: self.drained.update(loan.nodes))
        monkeypatch.setattr(pool, "ThreadPoolExecutor", lambda max_workers: self)
        template = WorkerTemplate(str(folder), jobs, 1, {"cpu": 1}, {"job-name": "w"}, [])
        self.pool = pool.Pool(template)

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future

    def wanted_workers(self):
        return self.wanted

    def note(self, *parts):
        pass

    def _sbatch(self, script, options, log):
        self.trouble("before sbatch")
        self.excluded.append(options.get("exclude"))
        self.jobs[job_id := str(next(self._ids))] = Listed("PENDING", "Priority", "")
        self.trouble("after sbatch")
        return job_id, ""

    def _squeue(self, name):
        self.trouble("squeue")
        self.listings += 1
        return dict(self.jobs)

    def _scancel(self, program, flag, *ids):
        self.trouble("scancel")
        for job_id in ids:
            self.end(job_id, "CANCELLED")

    def having(self, *states):
        return [job_id for job_id, listed in self.jobs.items() if listed.state in states]

    def start(self, job_id, is_busy=True):
        self.jobs[job_id] = Listed("RUNNING", "None", f"host{job_id}")
        self.loans[job_id] = self._loan({job_id: f"host{job_id}"}, self._holds, is_busy)

    def end(self, job_id, state):
        self.jobs[job_id] = Listed(state, "None", f"host{job_id}")
        if job_id in self.loans:
            self.loans[job_id] = self._loan({}, 0, False)

    def wait(self, seconds):
        for _ in range(seconds):
            self.pool(self)
            time.sleep(1)


@pytest.fixture
def site(tmp_path, monkeypatch, clock):
    return lambda jobs, trials_per_job=1: Site(tmp_path, monkeypatch, jobs, trials_per_job)


@pytest.mark.parametrize("seed", range(20))
def test_the_ceiling_always_holds_and_the_pool_settles_at_what_is_wanted(site, seed):
    chance = random.Random(seed)
    holds = chance.choice([1, 2, 4])
    here = site(jobs=6, trials_per_job=holds)

    def sometimes_time_out(call):
        if chance.random() < 0.2:
            raise TimeoutError("Socket timed out")

    here.trouble = sometimes_time_out
    for _ in range(200):
        if chance.random() < 0.1:
            here.wanted = chance.randint(1, 30)
        for job_id in here.having("PENDING", "RUNNING"):
            if chance.random() < 0.1:
                here.start(job_id)
            elif job_id in here.loans and chance.random() < 0.1:
                here.end(job_id, chance.choice(["TIMEOUT", "PREEMPTED", "NODE_FAIL"]))
        here.wait(2)
        assert len(here.having("PENDING", "RUNNING")) <= 6

    here.trouble = lambda call: None
    for _ in range(5):
        for job_id in here.having("PENDING", "RUNNING"):
            here.start(job_id, is_busy=job_id not in here.drained)
        here.wait(70)
    assert len(here.having("PENDING", "RUNNING")) == min(6, math.ceil(here.wanted / holds))


def test_queued_jobs_go_first_then_idle_ones_and_busy_ones_finish_their_trials(site):
    here = site(jobs=4)
    here.wait(3)
    here.start("1", is_busy=False)
    here.start("2")
    here.start("3")
    for wanted, running, drained in [(3, "123", 0), (2, "23", 1), (1, "23", 2)]:
        here.wanted = wanted
        here.wait(20)
        assert here.having("PENDING", "RUNNING") == list(running)
        assert len(here.drained) == drained


def test_a_steady_pool_asks_slurm_once_a_minute(site):
    here = site(jobs=2)
    here.wait(300)
    before = here.listings
    here.wait(600)
    assert here.listings - before == 10


def test_a_bad_node_is_avoided_and_does_not_end_a_sweep_that_has_workers(site):
    here = site(jobs=2)
    here.wait(3)
    here.start("1")
    for _ in range(3600):
        for job_id in here.having("PENDING"):
            here.end(job_id, "FAILED")
        here.wait(1)
    assert here.excluded[2] == "host2"
    assert len(here.jobs) < 25


def test_jobs_that_the_site_always_cancels_are_not_submitted_for_ever(site):
    here = site(jobs=2)

    def cancel_each_for_an_hour():
        for _ in range(3600):
            for job_id in here.having("PENDING"):
                here.end(job_id, "CANCELLED")
            here.wait(1)

    with pytest.raises(RunFailed, match="ended as CANCELLED"):
        cancel_each_for_an_hour()
    assert 6 < len(here.jobs) < 12


def test_a_host_that_the_driver_sets_aside_is_given_back(site):
    here = site(jobs=1)
    here.wait(3)
    here.start("1", is_busy=False)
    here.history.nodes_aside = {"host1": "it lacks the data"}
    here.wait(30)
    assert here.having("PENDING", "RUNNING") == ["2"]
    assert here.excluded[-1] == "host1"


def test_a_limit_on_jobs_is_lived_with_but_a_refusal_of_all_ends_the_sweep(site):
    here, limit = site(jobs=5), 2

    def refuse_beyond_limit(call):
        if call == "before sbatch" and len(here.having("PENDING")) >= limit:
            raise Refused("QOSMaxSubmitJobPerUserLimit")

    here.trouble = refuse_beyond_limit
    here.wait(3600)
    assert here.having("PENDING") == ["1", "2"]
    limit = 0
    for job_id in "12":
        here.end(job_id, "CANCELLED")
    with pytest.raises(RunFailed, match="sbatch refuses it: QOSMaxSubmit"):
        here.wait(600)
