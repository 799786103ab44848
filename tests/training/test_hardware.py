"""What a run does about GPUs, pods and buckets, as far as a CPU can show it."""

import json
import os
import socket
import subprocess
import sys
import uuid

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.devices import hardware
from bert_zoo.fileio.paths import RemotePath, locate
from bert_zoo.training import metrics_log
from tests import helpers

SERVER = """
import sys
import tensorflow as tf

server = tf.distribute.Server({"worker": [sys.argv[1]]}, protocol="grpc")
print("tensorflow_text" in sys.modules, flush=True)
server.join()
"""
# The worker's CPU stands in for a TPU's core. The connection to it is the real one.
CLIENT = """
import json, sys
import tensorflow as tf
import bert_zoo, sflm_tf

address = sys.argv[1]
package, command, flags = json.loads(sys.argv[2])
resolvers = tf.distribute.cluster_resolver
cluster = tf.train.ClusterSpec({"worker": [address]})
resolvers.TPUClusterResolver = lambda *_: resolvers.SimpleClusterResolver(cluster, address, rpc_layer="grpc")
tf.tpu.experimental.initialize_tpu_system = lambda resolver: None

class OnTheWorker(tf.distribute.OneDeviceStrategy):
    def __init__(self, resolver):
        super().__init__("/job:worker/task:0/device:CPU:0")

tf.distribute.TPUStrategy = OnTheWorker
getattr(sys.modules[package], command)(**flags, strategy="tpu", tpu="pod")
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_run_says_what_it_computes_on(caplog):
    caplog.set_level("INFO", "bert_zoo")
    hardware.report(tf.distribute.get_strategy(), "float32", is_compiled=False)
    hardware.report(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), "bfloat16", is_compiled=True)
    assert "on one CPU in float32." in caplog.text
    assert "on 2 CPUs in bfloat16, compiled by XLA." in caplog.text


@pytest.mark.parametrize(("visible", "warns"), [("0", True), ("", False), ("-1", False)])
def test_a_driver_without_a_gpu_is_reported_unless_the_gpus_were_hidden(driver, monkeypatch, caplog, visible, warns):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    hardware.report(tf.distribute.get_strategy(), "float32", is_compiled=False)
    assert ("tensorflow[and-cuda]" in caplog.text) == warns


def test_data_hides_the_gpus_and_other_commands_let_their_memory_grow(cli, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    cli("predict", model=tmp_path, input=sample / "dev.csv")
    assert (os.environ["CUDA_VISIBLE_DEVICES"], os.environ["TF_FORCE_GPU_ALLOW_GROWTH"]) == ("0", "true")
    cli("data", input=sample / "corpus.txt", vocab=tmp_path / "none.txt", output=tmp_path / "records")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


def test_a_bucket_gets_the_log_in_a_few_uploads(monkeypatch):
    folder = locate(f"ram://{uuid.uuid4().hex}")
    folder.mkdir(parents=True, exist_ok=True)
    log = metrics_log.MetricsLog(folder, 0)
    open_file, modes = RemotePath.open, []
    monkeypatch.setattr(RemotePath, "open", lambda path, mode: modes.append(mode) or open_file(path, mode))
    (curves,) = tf.io.gfile.glob(f"{folder}/{metrics_log.CURVES}/*")
    empty_size = tf.io.gfile.stat(curves).length
    for step in range(1, 51):
        log.write(step, {"loss": 1 / step})
    assert (modes, tf.io.gfile.stat(curves).length) == ([], empty_size)

    log.flush()
    assert tf.io.gfile.stat(curves).length > empty_size
    log.write(51, {"loss": 0.0})
    log.close()
    assert modes == ["wb", "wb"]  # whole, as an append in a bucket rewrites the file anyway
    lines = helpers.json_lines((folder / metrics_log.METRICS).read_text())
    assert [line["step"] for line in lines] == list(range(1, 52))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finetune", helpers.exhaustive("sflm")])
def test_a_worker_that_lacks_tensorflow_text_trains(jobs, tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    package, command, flags = jobs[name]
    job = json.dumps([package, command, flags | {"output": tmp_path}], default=str)
    with subprocess.Popen([sys.executable, "-c", SERVER, address], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline() == "False\n"
            client = [sys.executable, "-c", CLIENT, address, job]
            done = subprocess.run(client, capture_output=True, text=True, check=False, timeout=600)
        finally:
            server.kill()
    assert done.returncode == 0, done.stderr[-3000:]
    assert helpers.metrics(tmp_path)[-1]["step"] == 6
    assert len(bert_zoo.load(tmp_path).predict(["the cat"])) == 1
