"""`serve` as users run it, on real exports."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bert_zoo
from bert_zoo.training import signals
from bert_zoo.workflows.serve import listener
from tests import helpers
from tests.serve import client

PREDICT = "/v1/models/mine:predict"


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "runs" / "mine"
    return helpers.random_model(folder, words, "classifier", num_hidden_layers=1)


def manual(language):
    page = (helpers.ROOT / "docs" / "serve.md").read_text()
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)).splitlines()


def fifty_clients(url, model):
    """Each has a connection and texts of its own, and mixes rows, columns and bad requests."""
    chance, vocabulary = random.Random(0), [word for topic in helpers.TOPICS.values() for word in topic]
    texts = list(dict.fromkeys(" ".join(chance.choices(vocabulary, k=chance.randint(2, 9))) for _ in range(2000)))
    texts = texts[: 50 * 15]
    answers = dict(zip(texts, bert_zoo.load(model).predict(texts), strict=True))
    scores = np.array([list(answer["probabilities"].values()) for answer in answers.values()])
    assert (np.abs(scores[:, None] - scores).max(axis=2) < 1e-5).mean() < 0.01  # so that a swap would be seen
    all_connected = threading.Barrier(50)

    def one_client(number):
        own, checked = iter(texts[number::50]), 0
        with client.connect(url) as connection:
            connection.connect()
            all_connected.wait(60)
            for rows in range(1, 6):
                sent = [next(own) for _ in range(rows)]
                if rows % 2:
                    served = client.send_on(connection, PREDICT, {"inputs": sent})[1]["outputs"]
                else:
                    found = client.send_on(connection, PREDICT, {"instances": sent})[1]["predictions"]
                    served = {name: [row[name] for row in found] for name in found[0]}
                helpers.assert_served(served, [answers[text] for text in sent])
                checked += rows
                assert client.send_on(connection, PREDICT, {"inputs": [number]})[0] == 400
        return checked

    with ThreadPoolExecutor(50) as clients:
        assert sum(clients.map(one_client, range(50))) == 750


@pytest.mark.slow
def test_the_manuals_server_holds_fifty_clients_and_stops_cleanly(model, tmp_path):
    (line,) = manual("shell")  # test_docs.py leaves this block alone, as its command does not end
    before, environment = helpers.contents(model), os.environ | {"TMPDIR": str(tmp_path)}
    environment["PYTHONPATH"] = str(helpers.ROOT)
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    with client.process(*shlex.split(line)[1:], cwd=model.parents[1], env=environment) as (server, url, log):
        assert url.startswith("http://127.0.0.1:") and f"{url}{PREDICT}" in log
        assert len(log.splitlines()) == 5 and str(tmp_path) not in log, log
        assert not list(tmp_path.rglob("saved_model.pb"))
        for curl in manual("sh") if shutil.which("curl") else ():
            words = shlex.split(curl.replace("http://localhost:8501", url))
            done = subprocess.run([*words, "--fail", "--noproxy", "*"], capture_output=True, check=True)
            assert json.loads(done.stdout).keys() & {"predictions", "outputs", "metadata"}
        fifty_clients(url, model)
        server.send_signal(signal.SIGTERM)
        assert (server.wait(30), server.stderr.read()) == (0, "Stopping.\n")
    assert helpers.contents(model) == before


@pytest.fixture
def serve_once(cli, monkeypatch):
    """Runs the command here, sends it one GET, and then Ctrl-C. Gives the command's result, and the response."""

    def run(path, called="localhost", **flags):
        urls, responses, url = [], [], listener.url

        def request_and_stop(seconds):
            responses.append(client.send(urls[0], path, headers={"Host": called}))
            signal.raise_signal(signal.SIGINT)

        monkeypatch.setattr(listener, "url", lambda socket: urls.append(url(socket)) or urls[-1])
        monkeypatch.setattr("bert_zoo.workflows.serve.command.time", type("Clock", (), {"sleep": request_and_stop}))
        return cli("serve", port=0, **flags), responses[0]

    return run


@pytest.mark.parametrize(
    ("source", "flags", "path"),
    [
        ("mine", {}, "mine/versions/10"),
        ("mine/9/", {}, "mine/versions/9"),
        (".", {}, "mine/versions/10"),
        ("mine/copy", {}, "copy/versions/1"),
        ("mine", {"name": "other", "host": "localhost"}, "other/versions/10"),
    ],
)
def test_the_name_and_the_version(half_plus_two, serve_once, tmp_path, monkeypatch, source, flags, path):
    for version in ("9", "10", "copy"):
        shutil.copytree(half_plus_two, tmp_path / "mine" / version)
    (tmp_path / "mine" / "11").mkdir()  # as while a version is uploaded
    monkeypatch.chdir(tmp_path / "mine" if source == "." else tmp_path)
    handler = signal.getsignal(signal.SIGINT)
    result, (status, _) = serve_once(f"/v1/models/{path}", model=source, **flags)
    assert (result.status, result.out, status) == (0, "", 200)
    assert "warning" not in result.err and signal.getsignal(signal.SIGINT) is handler


def test_a_server_that_others_can_reach_warns_and_answers_to_any_name(half_plus_two, serve_once, monkeypatch):
    assert serve_once("/v1/models/half", called="site.test", model=half_plus_two)[1][0] == 403
    monkeypatch.setattr(listener, "is_loopback", lambda socket: False)  # tests listen on loopback only
    result, (status, _) = serve_once("/v1/models/half", called="site.test", model=half_plus_two)
    assert status == 200 and "there is no password" in result.err


def test_a_signal_during_the_export_leaves_no_files(half_plus_two, model, tmp_path, monkeypatch):
    def export(self, output):
        signal.raise_signal(signal.SIGTERM)
        return shutil.copytree(half_plus_two, tmp_path / output / "1")

    monkeypatch.setattr(bert_zoo.Model, "export", export)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with signals.deferred(), pytest.raises(SystemExit, match="143"):
        bert_zoo.serve(model=model, port=0)
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_named(half_plus_two, cli, tmp_path):
    cli("serve", model=tmp_path / "typo").refused("typo: no such model folder")
    cli("serve", model=tmp_path, port=0).refused(tmp_path)
    cli("serve", model=half_plus_two, host="").refused("--host is empty")
    cli("serve", model=half_plus_two, host="a..b").refused("--host: 'a..b' is no address")
    with listener.listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        cli("serve", model=half_plus_two, port=port).refused(f"Port {port} is in use", "--port=0")


@pytest.mark.parametrize("file", ["saved_model.pb", "variables/variables.index", "variables/variables.data-*"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_export_is_named(half_plus_two, cli, tmp_path, file, kept):
    version = shutil.copytree(half_plus_two, tmp_path / "1")
    (path,) = version.glob(file)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    cli("serve", model=tmp_path, port=0).refused(f"{version}: the export cannot be loaded")
