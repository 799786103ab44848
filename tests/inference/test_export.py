"""The folder of versions and its ops. tests/kinds/test_contract.py checks what each kind's export answers."""

import concurrent.futures
import json
import shlex
import shutil
import socket
import subprocess
import threading
import time
import urllib.request

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.fileio import scratch
from bert_zoo.inference import saved_model, signatures
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs import server_batching
from tests import helpers
from tests.fileio.planted import Planted

TEXTS = helpers.AWKWARD


@pytest.mark.smoke
def test_exports_are_numbered_and_hold_each_weight_once(classifier, cli, tmp_path):
    with_text = bert_zoo.export(model=classifier, output=tmp_path)
    stored = tf.train.list_variables(str(with_text / "variables" / "variables"))
    sizes = [np.prod(shape) for name, shape in stored if name != "_CHECKPOINTABLE_OBJECT_GRAPH"]
    assert sum(sizes) == sum(value.size for value in helpers.weights(classifier).values())
    assert "pad_variable_length_inputs: true" in (with_text / saved_model.BATCHING).read_text()
    assert b"Random" not in (with_text / "saved_model.pb").read_bytes()

    result = cli("export", model=classifier, output=tmp_path, signatures="token_ids")
    assert result.out.strip() == str(tmp_path / "2")
    docker, curl = (shlex.split(line) for line in result.err.splitlines()[-2:])
    assert f"{tmp_path}:/models/{tmp_path.name}" in docker
    printed_request = json.loads(curl[2])["inputs"]
    requests = [(with_text, {"text": TEXTS}), (tmp_path / "2", printed_request)]
    refused, answered = helpers.serve(requests, text_ops=False)
    assert "Op type not registered" in refused["error"]
    helpers.assert_served(answered, bert_zoo.load(classifier).predict(["a fine film"]))


@pytest.mark.parametrize(
    ("merged", "kept"),
    [
        (["a b a", "c d e"], ["a b", "c d e"]),
        (["a b a a", "c d a a", "e f g e", "h i j k"], ["a b", "c d", "e f g", "h i j k"]),
        (["a b a", "b a a", "c d e", "b c a"], ["a b", "b a", "c d e", "b c a"]),
        (["yes no", "no yes"], ["yes no", "no yes"]),
        (["a", "a"], ["a", "a"]),
    ],
)
def test_the_choices_that_a_server_adds_are_dropped(merged, kept):
    found = server_batching.without_padded_choices(tf.constant([row.split() for row in merged]))
    assert [b" ".join(row).decode().strip() for row in found.numpy()] == kept


def test_an_id_with_no_embedding_is_refused_by_a_check_of_ours(classifier):
    model = LoadedModel(str(classifier))
    answer = signatures.of(model).make("token_ids").function
    config = model.card.encoder

    def ask(token_ids, segment_id=0, last_mask=1):
        length = len(token_ids)
        inputs = {"token_ids": token_ids, "segment_ids": [segment_id] * length}
        inputs["padding_mask"] = [1] * (length - 1) + [last_mask]
        return answer(**{name: tf.constant([row]) for name, row in inputs.items()})

    assert ask([5, -1], last_mask=0)["probabilities"].shape == (1, 2)
    for cause, request in {
        f"token_ids must be from 0 to {config.vocab_size - 1}": ([5, config.vocab_size],),
        "token_ids must": ([5, -1],),
        "segment_ids must": ([5, 6], 2),
        "positions of the tokens must": ([5] * (config.max_position_embeddings + 1),),
    }.items():
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            ask(*request)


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
        assert (version / saved_model.WARM_UP).is_file()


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
