"""The folder of versions and its ops. tests/kinds/test_contract.py checks what each kind's export answers."""

import concurrent.futures
import csv
import json
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.fileio import paths, scratch
from bert_zoo.inference import export_folder
from bert_zoo.serving import saved_model, server_commands
from tests import helpers
from tests.fileio.planted import Planted

TEXTS = helpers.AWKWARD


@pytest.mark.smoke
def test_exports_are_numbered_and_hold_each_weight_once(classifier, cli, tmp_path):
    with_text = bert_zoo.export(model=classifier, output=tmp_path)
    stored = tf.train.list_variables(str(with_text / "variables" / "variables"))
    sizes = [np.prod(shape) for name, shape in stored if name != "_CHECKPOINTABLE_OBJECT_GRAPH"]
    assert sum(sizes) == sum(value.size for value in helpers.weights(classifier).values())
    for name in ("batching_params.pbtxt", "batching.config"):
        assert "pad_variable_length_inputs: true" in (with_text / "assets.extra" / name).read_text()
    assert b"Random" not in (with_text / "saved_model.pb").read_bytes()

    result = cli("export", model=classifier, output=tmp_path, signatures="token_ids")
    assert result.out.strip() == str(tmp_path / "2")
    docker, curl = (shlex.split(line) for line in result.err.splitlines()[-2:])
    assert f"type=bind,source={tmp_path},target=/models/{tmp_path.name},readonly" in docker
    printed_request = json.loads(curl[2])["inputs"]
    requests = [(with_text, {"text": TEXTS}), (tmp_path / "2", printed_request), (tmp_path / "2", {}, "loader")]
    refused, answered, loader = helpers.serve(requests, text_ops=False)
    assert "Op type not registered" in refused["error"]
    helpers.assert_served(answered, bert_zoo.load(classifier).predict(["a fine film"]))

    has_older_tensorflow = Path(sys.prefix).with_name(".venv-garden").joinpath("installed.txt").exists()
    assert loader["version"].startswith("2.20." if has_older_tensorflow else tf.__version__)
    assert not [name for name in loader["modules"] if name.startswith(("tensorflow.python", "keras", "bert_zoo"))]


def printed_commands(folder):
    lines = server_commands.advice(paths.locate(folder), {"text": tf.constant(["it's"])}).splitlines()
    return [shlex.split(line) for line in lines if line.startswith("  ")]


@pytest.mark.parametrize(
    ("typed", "folder", "name"),
    [
        ("serving/mine", "here/serving/mine", "mine"),
        ('../my "best": a,b $HOME', 'my "best": a,b $HOME', "my_best_a_b_HOME"),
        (".", "here", "here"),
        ("模型", "here/模型", "model"),
    ],
)
def test_the_printed_commands_fit_any_path(tmp_path, monkeypatch, typed, folder, name):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    serve, docker, curl = printed_commands(typed)
    (mount,) = csv.reader([docker[docker.index("--mount") + 1]], strict=True)  # as Docker reads it
    assert mount == ["type=bind", f"source={tmp_path / folder}", f"target=/models/{name}", "readonly"]
    assert {f"MODEL_NAME={name}", "TF_ENABLE_ONEDNN_OPTS=1"} < set(docker[: docker.index("tensorflow/serving")])
    assert serve == ["bert-zoo", "serve", f"--model={typed}", *([] if folder.endswith(name) else [f"--name={name}"])]
    assert curl[2:] == ['{"inputs": {"text": ["it\'s"]}}', f"http://localhost:8501/v1/models/{name}:predict"]


def test_the_server_reads_a_bucket_itself():
    serve, docker, _ = printed_commands("gs://bucket/my models/mine")
    assert serve[2:] == ["--model=gs://bucket/my models/mine"]
    assert docker[-2:] == ["tensorflow/serving", "--model_base_path=gs://bucket/my models/mine"]
    assert "MODEL_NAME=mine" in docker and "--mount" not in docker


def test_an_export_removes_nothing_but_what_a_killed_one_left(classifier, cli, tmp_path):
    output = tmp_path / "serving"
    planted = Planted(output, "1/notes.txt")
    half_written = scratch.hidden_name(output / "version")
    half_written.mkdir()
    (half_written / "saved_model.pb").write_text("cut short")
    flags = {"model": classifier, "output": output, "signatures": "token_ids"}
    cli("export", **flags).refused("checkpoints", "--overwrite")
    assert cli("export", "--overwrite", **flags).out.strip() == str(output / "2")
    planted.assert_whole()
    assert not half_written.exists()


@pytest.mark.slow
def test_two_exports_at_once_both_succeed(classifier, tmp_path, monkeypatch):
    """Neither is finished before the other has written its graph, so both saw an empty folder."""
    both_written, check_ops = threading.Barrier(2, timeout=300), saved_model.check_ops

    def wait_then_check(folder):
        both_written.wait()
        return check_ops(folder)

    monkeypatch.setattr(saved_model, "check_ops", wait_then_check)
    models = [bert_zoo.load(classifier) for _ in range(2)]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        versions = list(pool.map(lambda model: model.export(tmp_path, signatures=["token_ids"]), models))
    assert sorted(versions) == sorted(tmp_path.iterdir()) == [tmp_path / "1", tmp_path / "2"]
    for version in versions:
        assert (version / "saved_model.pb").is_file()
        assert (version / export_folder.WARM_UP).is_file()


def test_an_op_that_a_server_lacks_is_refused(classifier, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tf.nn, "softmax", lambda x: tf.ensure_shape(tf.numpy_function(np.exp, [x], x.dtype), x.shape))
    cli("export", model=classifier, output=tmp_path, signatures="token_ids").refused("PyFunc")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not installed")
def test_the_real_server(classifier, tmp_path):
    model = bert_zoo.load(classifier)
    model.export(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        grpc, rest = one.getsockname()[1], two.getsockname()[1]
    flags = [f"--port={grpc}", f"--rest_api_port={rest}", "--model_name=zoo", f"--model_base_path={tmp_path}"]
    body = json.dumps({"inputs": {"text": TEXTS}}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(120):
                try:
                    served = json.load(direct.open(f"http://127.0.0.1:{rest}/v1/models/zoo:predict", body))["outputs"]
                    break
                except OSError:
                    assert server.poll() is None
                    time.sleep(0.5)
            else:
                pytest.fail("the server never answered")
        finally:
            server.kill()
    helpers.assert_served(served, model.predict(TEXTS))
