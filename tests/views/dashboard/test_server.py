import http.client
import json
import os
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

import parbo
from parbo.cli import main
from tests.support import PLANE, QUIET


def get(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


@pytest.fixture
def study():
    def objective(params):
        print("hello")
        return 1

    return parbo.minimize(objective, PLANE, trials=3, sampler="random", path="study", **QUIET)


@pytest.mark.slow
def test_the_server_gives_only_the_study_and_only_under_its_own_name(study, start):
    url = start("-m", "parbo", "dashboard", "study").stdout.readline().strip()
    port = urlsplit(url).port
    assert urlsplit(url).hostname == "127.0.0.1"
    answer = get(url, "/data.json", Host="localhost:9000")
    assert json.load(answer)["name"] == "study"
    assert get(url, "/data.json", **{"If-None-Match": answer.headers["ETag"]}).status == 304
    for host in ("example.test", "localhost.example.test", f"example.test:{port}"):
        for path in ("/", "/data.json", "/trials/0.json"):
            assert get(url, path, Host=host).status == 403
    for path in ("/journal.jsonl", "/../study/journal.jsonl", "/page.js", "/trials/0/output.log"):
        assert get(url, path).status == 404
    for name in ("3", "-1", "..", "../0", "9" * 5000):
        assert get(url, f"/trials/{name}.json").status == 404
    taken = CliRunner().invoke(main, ["dashboard", "study", "--port", str(port)])
    assert (taken.exit_code, "cannot serve on port" in taken.stderr) == (2, True)


def test_a_trial_gives_its_own_logs_and_no_other_file(study, serve, write):
    secret = write("elsewhere/output.log", "secret")
    first, second, third = (trial.folder for trial in study.trials)
    for name in ("output.10.log", "output.2.log", "weights.log"):
        (first / name).write_bytes(b"\x1b[32m10%\r100%\x1b[0m\r\n\xff")
    (second / "output.1.log").symlink_to(secret)
    os.mkfifo(second / "output.2.log")
    third.rename("moved")
    third.symlink_to(secret.parent)
    url = serve().url
    logs = [json.load(get(url, f"/trials/{number}.json"))["logs"] for number in range(3)]
    assert [{log["name"]: log["text"] for log in found} for found in logs] == [
        {"output.log": "hello\n", "output.2.log": "100%\n\ufffd", "output.10.log": "100%\n\ufffd"},
        {"output.log": "hello\n"},
        {},
    ]
    assert [log["name"] for log in logs[0]] == ["output.log", "output.2.log", "output.10.log"]


@pytest.mark.slow
def test_a_written_page_keeps_to_its_size_and_still_has_the_best_and_a_rare_failure():
    with parbo.Study(PLANE, sampler="random", path="study") as study:
        study.tell(study.ask(), 0)
        study.tell(study.ask(), 1)
        for error in ["common\n" + "  <\n" * 4000] * 200 + ["rare"]:
            study.fail(study.ask(), error)
    for trial in study.trials:
        trial.folder.mkdir(parents=True)
        (trial.folder / "output.log").write_text("<\n" * 50_000 + f"last words of {trial.id}.")
    assert CliRunner().invoke(main, ["dashboard", "study", "-o", "page.html"]).exit_code == 0
    html = Path("page.html").read_text()
    views = html.partition('"views":')[2].partition("</script>")[0]
    assert 4_000_000 < len(views.encode()) <= 5_000_001
    assert [f"last words of {n}." in views for n in (0, 1, 2, 202)] == [True, False, True, True]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user")
def test_another_user_of_the_machine_is_refused(study, serve):
    script = (
        f"exec 3<>/dev/tcp/127.0.0.1/{urlsplit(serve().url).port}; "
        r"printf 'GET /trials/0.json HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; head -1 <&3"
    )
    for user, status in ((0, b"200"), (65534, b"403")):
        assert status in subprocess.check_output(["bash", "-c", script], user=user, cwd="/")


def test_the_page_is_never_written_over_the_journal():
    parbo.Study(PLANE, path="study").close()
    result = CliRunner().invoke(main, ["dashboard", "study", "-o", "study/journal.jsonl"])
    assert result.exit_code == 2
    assert parbo.load("study").trials == []


def test_without_socket_tables_the_address_holds_a_secret(serve, monkeypatch):
    monkeypatch.setattr("parbo.views.dashboard.server._SOCKET_TABLES", (Path("absent"),))
    with parbo.Study(PLANE, path="study") as study:
        study.ask()
    server = serve()
    for name in ("", "data.json", "trials/0.json"):
        assert urllib.request.urlopen(server.url + name).status == 200
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(server.url.replace(server.root, "/") + name)
