"""`parbo logs --trial`."""

import time

import pytest
from click.testing import CliRunner

import parbo
from parbo.cli import main


@pytest.fixture
def study(tmp_path):
    with parbo.Study({"x": parbo.Float(0, 1)}, path=tmp_path / "a", sampler="random") as study:
        yield study


def logs(study, *options):
    return CliRunner().invoke(main, ["logs", str(study.path), *options], catch_exceptions=False)


def append(trial, name, data):
    trial.folder.mkdir(parents=True, exist_ok=True)
    with (trial.folder / name).open("ab") as log:
        log.write(data)


def test_every_nodes_log_is_printed_as_it_is(study):
    trial = study.ask()
    for name, data in [("output.10.log", b"c"), ("output.log", b"\xff\r"), ("output.2.log", b"b")]:
        append(trial, name, data)
    printed = logs(study, "--trial", "0").stdout_bytes
    assert printed == b"\xff\r\n==> node 2 <==\nb\n==> node 10 <==\nc"


def test_following_goes_through_a_fresh_start_until_the_trial_ends(study, monkeypatch):
    trial = study.ask()

    def life():
        yield append(trial, "output.log", b"one\n")
        yield append(trial, "output.log", b"two\n")
        trial.folder.rename(trial.folder.with_name("old"))
        yield append(trial, "output.log", b"anew\n")
        append(trial, "output.log", b"end\n")
        yield study.tell(trial, 1)

    events = life()
    monkeypatch.setattr(time, "sleep", lambda seconds: next(events))
    assert logs(study, "--trial", "0", "--follow").stdout == "one\ntwo\nanew\nend\n"


def test_following_ends_when_nothing_runs_the_study(study):
    study.ask()
    study.close()
    result = logs(study, "--trial", "0", "--follow")
    assert (result.exit_code, result.stderr) == (0, "parbo: trial 0 has printed nothing\n")


@pytest.mark.parametrize(
    ("options", "words"), [(["--trial", "5"], "no trial 5; its ids run"), ([], "add --trial ID")]
)
def test_mistakes_are_refused(study, options, words):
    study.ask()
    result = logs(study, *options)
    assert result.exit_code == 2
    assert words in result.stderr
