import errno
import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

import parbo
from parbo import Choice, Float, Study
from parbo.record import claim
from tests.support import PLANE, bowl, drive, is_gone, states, wait_until

SPACE = {"x": Float(-1, 1), "y": Float(-1, 1), "é": Choice(["ü", 'a"\\'])}


@pytest.fixture
def journal():
    drive(Study(SPACE, path="s", sampler="random", seed=0), bowl, 3).close()
    return Path("s/journal.jsonl")


def results(study):
    return {t.id: (t.params, t.value) for t in study.trials if t.state == "done"}


def result_spans(data):
    """Trial id to the bytes of its result, without the line break."""
    spans, start = {}, 0
    for line in data.splitlines():
        if (event := json.loads(line)).get("state") == "done":
            spans[event["id"]] = range(start, start + len(line))
        start += len(line) + 1
    return spans


@pytest.mark.slow
def test_cut_at_any_byte_it_keeps_what_is_whole_and_takes_appends(journal):
    data, whole = journal.read_bytes(), results(parbo.load("s"))
    for size in range(len(data) + 1):
        journal.write_bytes(data[:size])
        kept = {i: whole[i] for i, span in result_spans(data).items() if span.stop <= size}
        with Study(SPACE, path="s") as study:
            assert results(study) == kept
            added = study.add({"x": 0, "y": 0, "é": "ü"}, 7)
        assert results(parbo.load("s")) == kept | {added.id: (added.params, 7)}


@pytest.mark.slow
def test_damage_at_any_byte_costs_only_its_record_and_names_its_line(journal, caplog):
    data, whole = journal.read_bytes(), results(parbo.load("s"))
    for position in range(len(data)):
        caplog.clear()
        journal.write_bytes(data[:position] + bytes([data[position] ^ 2]) + data[position + 1 :])
        kept = {i: whole[i] for i, span in result_spans(data).items() if position not in span}
        assert results(parbo.load("s")) == kept
        assert f"line {data.count(10, 0, position) + 1};" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\n" + bytes(99)),
        lambda data: data + b'[]\n{"event": 3}\n\xff\xfe\n',
        lambda data: data * 2,
    ],
)
def test_junk_between_records_loses_nothing(journal, change):
    before = parbo.load("s").trials
    journal.write_bytes(change(journal.read_bytes()))
    assert parbo.load("s").trials == before


def test_a_newer_format_is_refused_and_left_untouched(journal):
    newer = journal.read_bytes().replace(b'"format":2', b'"format":3')
    journal.write_bytes(newer)
    for attempt in (lambda: parbo.load("s"), lambda: Study(SPACE, path="s")):
        with pytest.raises(ValueError, match=r"format 3.*upgrade parbo"):
            attempt()
    assert journal.read_bytes() == newer
    assert os.listdir("s") == ["journal.jsonl"]


def test_a_stored_study_of_format_2_opens_whole_and_resumes():
    shutil.copytree(Path(__file__).parents[1] / "data/format-2", "s")
    history = parbo.load("s").history
    assert [trial.value for trial in history.by_id] == [1.5, 0.5, None, 9]
    assert [history.standing(t).outdated for t in history.by_id] == [True, False, False, False]
    assert (history.best.params, history.trials[2].cause.kind) == (
        {"net": {"x": 1.0}},
        "not_finite",
    )
    assert (list(history.retried), len(history.earlier), history.run.trials) == ([0], 1, 4)
    assert [trial.id for trial in Study(history.space, path="s").ask_batch(2)] == [0, 4]


def test_opening_a_study_runs_none_of_its_text(tmp_path):
    class Sly(str):
        def __repr__(self):
            return "__import__('pathlib').Path('ran').touch()"

    drive(Study({"c": Choice([Sly(), 2])}, path="s"), lambda params: 1, 2)
    assert {t.params["c"] for t in parbo.load("s").trials} == {repr(Sly()), 2}
    assert not (tmp_path / "ran").exists()


def test_it_needs_no_flock(monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr("fcntl.lockf", unsupported)
    drive(Study(PLANE, path="s"), bowl, 2)
    assert states(parbo.load("s")) == ["done"] * 2


HOLD = """
import parbo, time
study = parbo.Study({"x": parbo.Float(-1, 1), "y": parbo.Float(-1, 1)}, path="s")
study.add({"x": 0, "y": 0}, 1)
open("holding", "w").close()
time.sleep(200)
"""


@pytest.mark.slow
def test_a_live_writer_is_named_and_a_dead_one_replaced(start):
    holder = start("-c", HOLD)
    wait_until(Path("holding").exists)
    holder.send_signal(signal.SIGSTOP)  # silent, but alive
    with pytest.raises(parbo.StudyInUse, match=f"process {holder.pid} on {socket.gethostname()}"):
        Study(PLANE, path="s")
    assert parbo.load("s").best.value == 1
    holder.kill()
    wait_until(lambda: is_gone(holder.pid))
    assert claim.Claim(Path("s")).writer() is None
    assert Study(PLANE, path="s").best.value == 1


@pytest.mark.slow
def test_a_silent_writer_on_another_host_is_replaced_after_its_lease(monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 1.5)
    with Study(PLANE, path="s"):
        marker = Path("s/writer.lock").read_text().replace("host=", "host=other-")
    Path("s/writer.lock").write_text(marker)
    began = time.monotonic()
    assert Study(PLANE, path="s").ask().id == 0
    assert time.monotonic() - began >= 1.5


@pytest.mark.parametrize("marker", [b"", bytes(50)], ids=["empty", "zeros"])
@pytest.mark.slow
def test_a_claim_that_a_power_cut_has_wiped_is_not_in_the_way(marker, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 1.5)
    Path("s").mkdir()
    Path("s/writer.lock").write_bytes(marker)
    assert Study(PLANE, path="s").ask().id == 0


def test_a_writer_that_was_replaced_cannot_write():
    old = Study(PLANE, path="s")
    trial = old.ask()
    new = Study(PLANE, path="s")
    new.tell(trial, 1)
    with pytest.raises(parbo.StudyInUse, match="another writer"):
        old.tell(trial, 2)
    assert new.ask().id == 1
    assert parbo.load("s").best.value == 1


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_that_cause_and_it_resumes(write, python):
    script = write(
        "run.py",
        """
        import resource, sys, parbo
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), -1))
        parbo.minimize(lambda p: p["x"], {"x": parbo.Float(0, 1)}, trials=20, workers=0, path="s",
                       sampler="random")
        """,
    )
    _, err = python("-B", script, 8000, expect=1)
    assert "journal.jsonl: File too large" in err
    assert states(parbo.load("s")).count("done") >= err.count(" done") > 3
    python(script, -1)
    assert states(parbo.load("s")) == ["done"] * 20
