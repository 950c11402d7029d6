import json
import sys
from pathlib import Path

import pytest

from tests.support import is_gone, states, wait_until

X = "x = { float = [0, 1] }"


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
        pytest.param("sleep 20 & echo 4", 4, marks=pytest.mark.slow),
    ],
)
def test_the_result_is_the_last_line(run, script, body, value):
    assert run([script(body)], trials=1).best.value == value


@pytest.mark.slow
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
        ("LC_ALL=C cat data.csv", 'set cwd = "."'),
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


@pytest.mark.slow
def test_a_timeout_on_ray_ends_the_program(run, script):
    body = 'echo $$ > pid; [ "$1" = 0 ] && exec sleep 200; echo "$OMP_NUM_THREADS"'
    study = run([script(body), "{trial.id}"], workers=1, trial_timeout=3)
    assert states(study) == ["failed", "done"]
    assert "timeout" in study.trials[0].error
    assert is_gone(int((study.path / "trials/0/pid").read_text()))


def test_a_changed_program_is_not_resumed(run, script):
    run([script("echo 1")])
    assert len(run([script("echo 1")], trials=3).trials) == 3
    with pytest.raises(ValueError, match="the file simulate"):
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
        (["sh", "-c", "echo {args}"], "an item of its own"),
    ],
)
def test_a_bad_command_is_refused_before_any_work(run, command, message):
    space = X + '\nk = { choice = ["a", "b"] }\nn = { int = [1, 3], when = { k = ["b"] } }'
    with pytest.raises((TypeError, ValueError), match=f"sweep.toml: command: .*{message}"):
        run(command, space)
    assert not Path("project/study").exists()


METRICS = """metrics = { loss = 'val_loss: (\\S+)' }\ngoals = { loss = "min" }\n"""

ARGPARSE = """
import argparse, logging
parser = argparse.ArgumentParser()
parser.add_argument("--shift", type=float)
parser.add_argument("--augment", action="store_true")
parser.add_argument("--model.depth", dest="depth", type=int, default=0)
parser.add_argument("--name")
args = parser.parse_args()
assert args.name == "-a b"
for epoch in (2, 1, 0):
    loss = float(open("data/base.txt").read()) + args.shift + 10 * args.augment + args.depth
    logging.warning("epoch done, val_loss: %s", loss + epoch)
print("Goodbye")
"""


@pytest.mark.slow
@pytest.mark.parametrize("start", [["package/train.py"], ["-m", "package.train"]])
def test_an_argparse_script_is_tuned_as_it_is(run, write, start):
    write("project/package/train.py", ARGPARSE)
    write("project/data/base.txt", "100")
    space = """shift = { choice = [-1e-5] }\naugment = { choice = [true, false] }\nname = "-a b"
        model.depth = { int = [3, 3], when = { augment = [true] } }"""
    study = run([sys.executable, *start, "{args}"], space, METRICS + 'cwd = "."')
    assert sorted(trial.value for trial in study.trials) == pytest.approx([99.99999, 112.99999])
    assert study.curve(study.best.id) == [(n, study.best.value + 3 - n) for n in (1, 2, 3)]


def test_a_module_by_the_sweep_file_is_found_from_the_trials_folder(run, write):
    write("project/package/__main__.py", "from . import size\nprint(size.N)")
    write("project/package/size.py", "N = 7")
    assert run([sys.executable, "-m", "package", "{x}"], trials=1).best.value == 7


@pytest.mark.slow
def test_a_hydra_application_gets_exactly_the_recorded_values(run, write):
    write("project/conf/config.yaml", "defaults: [_self_, net: small]\nfit: {rate: 1}\nt:")
    write("project/conf/net/small.yaml", "size: 1")
    write("project/conf/net/large-1.yaml", "size: 9")
    application = """
        import hydra, json, omegaconf
        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            print(json.dumps({"value": 0} | omegaconf.OmegaConf.to_container(config, resolve=True)))
        main()"""
    write("project/app.py", application)
    texts = ["a,b", "1", "true", "", "it's", "x=y (z)", "${t}", "é\\", "\\${t}\\'", "[", "a\nb"]
    space = f"""net = "large-1"\nfit.rate = {{ float = [1e-9, 1e-8] }}\n"+flag" = false
        t = {{ fixed = {json.dumps(texts)} }}"""
    (trial,) = run([sys.executable, "app.py", "{overrides}"], space, trials=1).trials
    got = trial.metrics
    assert (got["net"], got["flag"], got["t"]) == ({"size": 9}, False, texts), trial.error
    assert got["fit"]["rate"] == trial.params["fit"]["rate"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo one; echo two", "no line matches the pattern for loss, 'val_loss: (\\S+)'\n    one"),
        ("echo 'val_loss: 1'; echo 'val_loss: 0.5,'", "took '0.5,', which is not a number"),
    ],
)
def test_a_pattern_without_a_number_fails_the_trial(run, script, body, cause):
    (trial,) = run([script(body)], top=METRICS, trials=1).trials
    assert cause in trial.error
    assert trial.cause.kind == "shape"


def test_a_failure_has_the_cause_that_the_program_printed(run, write):
    write("project/train.py", "def fit():\n    raise KeyError('rate')\nfit()")
    cause = run([sys.executable, "train.py", "{x}"], trials=1).trials[0].cause
    assert (cause.kind, cause.type) == ("exit", "KeyError")
    assert cause.summary == "exit code 1: KeyError: 'rate'"
    assert "train.py:2" in cause.place


def test_a_searched_parameter_that_is_never_passed_gets_a_warning(run, script, caplog):
    space = X + "\nnet.depth = { int = [1, 9] }\nsize = 3"
    run([script("echo 1"), "{x}"], space, trials=1)
    assert "never mentions 'net.depth'," in caplog.text
    caplog.clear()
    run([script("echo 1"), "{x}", "{net}"], space, trials=1, path="group")
    run([script("echo 1 # $PARBO_TRIAL")], space, trials=1, path="file")
    assert not caplog.text


def test_a_trial_on_one_node_is_its_first(run, script):
    body = 'echo "{\\"value\\": $1, \\"count\\": $2, \\"port\\": $3}"'
    (trial,) = run([script(body), "{node.rank}", "{node.count}", "{node.port}"], trials=1).trials
    assert (trial.value, trial.metrics["count"]) == (0, 1)
    assert trial.metrics["port"] > 1023


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("metrics = 'loss'", "metrics: expected patterns by name"),
        ("metrics = { value = '(' }", "metrics: value: .* is no regular expression"),
        ("metrics = { value = 'loss' }", "metrics: value: .* needs exactly one group"),
        ("metrics = { a = '(.)', b = '(.)' }", "metrics: there is no pattern for 'value'"),
        ("cwd = 'gone'", "cwd: there is no folder"),
        ("cwd = 3", "cwd must be text"),
    ],
)
def test_bad_metrics_or_cwd_are_refused_before_any_work(run, top, message):
    with pytest.raises((TypeError, ValueError), match=f"sweep.toml: {message}"):
        run(["echo", "{x}"], top=f'goals = "min"\n{top}')
    assert not Path("project/study").exists()
