import json
import sys
from pathlib import Path

import pytest

import parbo
from parbo.sweep import file as sweep
from tests.support import is_gone, states, wait_until

X = "x = { float = [0, 1] }"


@pytest.fixture
def run(write):
    def run(command, space=X, top='goals = "min"', **options):
        text = f'command = {json.dumps(command)}\npath = "study"\n{top}\n[space]\n{space}'
        defaults = {"trials": 2, "workers": 0, "progress": False, "sampler": "random", "seed": 0}
        try:
            return sweep.read(write("project/sweep.toml", text)).run(**defaults | options)
        except parbo.RunFailed as error:
            return error.study

    return run


@pytest.fixture
def script(write):
    def script(body):
        write("project/simulate", f"#!/bin/sh\n{body}\n").chmod(0o755)
        return "./simulate"

    return script


def test_a_program_gets_its_trial_and_runs_in_its_folder(run, write):
    write(
        "project/echo.py",
        """
        import json, os, sys
        given = json.load(open(os.environ["PARBO_TRIAL"]))
        print("starting")
        print(json.dumps({"value": 1, "argv": sys.argv[1:], "cwd": os.getcwd(), **given}), "\\n")
        """,
    )
    text = "a b; $(touch hacked) {x} 'é'"
    placeholders = ["--x={x}", "{text}", "{on}", "{trial.seed}", "{trial.folder}", "{{x}}", ""]
    study = run([sys.executable, "echo.py", *placeholders], f'{X}\ntext = "{text}"\non = true')
    for trial in study.trials:
        got, folder = trial.metrics, study.path / "trials" / str(trial.id)
        x = f"--x={trial.params['x']!r}"
        assert got["argv"] == [x, text, "true", str(got["seed"]), str(folder), "{x}", ""]
        assert (got["params"], got["id"], Path(got["cwd"])) == (trial.params, trial.id, folder)
        assert "starting" in (folder / "output.log").read_text()
    assert states(study) == ["done", "done"]


def test_an_inactive_parameter_takes_its_option_along(run, script):
    space = 'kind = { choice = ["a", "b"] }\nn = { int = [3, 3], when = { kind = ["b"] } }'
    echo = script('echo "{\\"value\\": 0, \\"got\\": \\"$*\\"}"')
    study = run([echo, "-v", "--n", "{n}", "n={n}", "{kind}"], space)
    assert {t.metrics["got"] for t in study.trials} == {"-v a", "-v --n 3 n=3 b"}


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("printf ' 1.5e-3\\r\\n\\n'", 0.0015),
        ("printf '10%%\\r99%%\\r-2'", -2),
        ("printf '\\377\\n'; echo 3; echo warning >&2", 3),
        ("seq 200000 >&2; seq 200000", 200000),
        ("sleep 20 & echo 4", 4),
    ],
)
def test_the_result_is_the_last_line(run, script, body, value):
    assert run([script(body)], trials=1).best.value == value


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo 1; echo done", "no result: its last line is 'done'"),
        ("echo 'loss: 1'", "no result: its last line is 'loss: 1'"),
        ("echo '[1]'", "no result"),
        ("true", "it printed nothing"),
        ("echo nan", "not a finite number"),
        ("echo '{\"loss\": 1}'", "has no 'value'"),
        ("echo 1; echo early >&2; echo no licence >&2; exit 3", "exit code 3: no licence\n    e"),
        ("kill -9 $$", "killed by signal 9"),
    ],
)
def test_anything_else_fails_the_trial(run, script, body, cause):
    (trial,) = run([script(body)], trials=1).trials
    assert trial.state == "failed"
    assert cause in trial.error
    assert "Traceback" not in trial.error


def test_only_the_program_is_found_by_the_sweep_file(run, script, write):
    kept = write("project/out.txt", "mine")
    assert run([script('echo 5 > "$1"; cat "$1"'), "out.txt"]).best.value == 5
    assert kept.read_text() == "mine"
    failed = run(["cat", "out.txt"], path="other").trials[0]
    assert '"{sweep.folder}/out.txt"' in failed.error


def test_steps_are_recorded_and_a_pruned_program_is_ended(run, script):
    body = """
        sleep 100 & echo $! > child
        echo '{"step": 1, "loss": 0.5}'; echo '{"step": 2, "rate": 9}'
        echo '{"step": "warm-up", "loss": 9}'
        echo '{"step": 3, "value": 0.4}'; echo '{"step": 4, "loss": NaN}'
        wait"""
    study = run([script(body)], top='goals = { loss = "min" }\nmax_step = 10', trials=1)
    assert study.curve(0) == [(1, 0.5), (3, 0.4), (4, None)]
    wait_until(lambda: is_gone(int((study.path / "trials/0/child").read_text())), 30)


def test_a_timeout_on_ray_ends_the_program(run, script):
    body = 'echo $$ > pid; [ "$1" = 0 ] && exec sleep 200; echo "$OMP_NUM_THREADS"'
    study = run([script(body), "{trial.id}"], workers=1, trial_timeout=3)
    assert states(study) == ["failed", "done"]
    assert "timeout" in study.trials[0].error
    assert is_gone(int((study.path / "trials/0/pid").read_text()))


def test_a_changed_program_is_not_resumed(run, script):
    run([script("echo 1")])
    assert len(run([script("echo 1")], trials=3).trials) == 3
    with pytest.raises(ValueError, match="objective's code has changed"):
        run([script("echo 2")], trials=4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./simulate {x}", "no shell splits it"),
        (["echo 1"], "give each argument its own quotes"),
        (["./missing"], "there is no program './missing'"),
        (["./sweep.toml"], "not executable"),
        (["echo", 1], "put it in quotes"),
        (["echo", "{xx}"], "did you mean 'x'"),
        (["echo", "{seed}"], "did you mean 'trial.seed'"),
        (["echo", "{x.__class__}"], "unknown placeholder"),
        (["echo", "{x:.2f}"], "another value than the study records"),
        (["echo", "{x"], "unmatched brace"),
        (["echo", "{n}"], "'n' is not always active"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(run, command, message):
    space = X + '\nk = { choice = ["a", "b"] }\nn = { int = [1, 3], when = { k = ["b"] } }'
    with pytest.raises((TypeError, ValueError), match=f"sweep.toml: command: .*{message}"):
        run(command, space)
    assert not Path("project/study").exists()
