"""A repeated flag and a lack of memory are named, and float32 is computed in full."""

import threading
from unittest import mock

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.cli import app
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.devices import hardware
from bert_zoo.inference.runner import Runner
from tests import helpers
from tests.fileio import failing

is_tf32_on = tf.config.experimental.tensor_float_32_execution_enabled


def parse(line):
    name, *arguments = line.split()
    return app.parse(next(command for command in COMMANDS if command.name == name), arguments)


@pytest.fixture(scope="module")
def model(tmp_path_factory, words):
    return helpers.random_model(tmp_path_factory.mktemp("causes") / "model", words, "classifier", num_hidden_layers=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model=a --input=x --model b", "--model is given more than once, as 'a', 'b'"),
        ("--overwrite --nooverwrite", "--overwrite is given more than once"),
    ],
)
def test_a_flag_with_two_values_is_refused(cli, flags, cause):
    cli("predict", *flags.split()).refused(cause)


def test_what_may_be_repeated():
    assert parse("predict --model=a,b --model=a,b --overwrite --overwrite=true") == {"model": "a,b", "overwrite": True}
    assert parse("pretrain --set=a=1 --set=b=2 --noshuffle") == {"set": "a=1,b=2", "shuffle": False}
    assert parse("run_classifier --seed=1 --do_train --seed=2 --do_train=false") == {"seed": "2", "do_train": False}


@pytest.mark.parametrize("error", [failing.out_of_memory(), MemoryError()], ids=["TensorFlow", "Python"])
def test_a_lack_of_memory_is_not_called_a_full_disk(cli, model, sample, tmp_path, monkeypatch, error):
    monkeypatch.setattr(Runner, "__call__", mock.Mock(side_effect=error))
    cli("predict", model=model, input=sample / "dev.csv", output=tmp_path / "o.csv").refused("ran out of memory")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(bert_zoo.UserError, match=r"ran out of memory\. Lower `batch_size`"):
        bert_zoo.load(model).predict(["fig"])


def test_tf32_is_off_within_each_call_and_only_there(cli, model, sample, tmp_path, monkeypatch):
    def watched(*arguments):
        seen.append(is_tf32_on())
        return run(*arguments)

    run, seen = Runner.__call__, []
    monkeypatch.setattr(Runner, "__call__", watched)
    helpers.after_step(monkeypatch, 1, lambda: seen.append(is_tf32_on()))
    rows = sample / "dev.csv"
    for call in (
        lambda: cli("predict", model=model, input=rows),
        lambda: bert_zoo.embed(model=model, input=rows),
        lambda: bert_zoo.load(model).predict(["fig"]),
        lambda: bert_zoo.pretrain(model=model, data=sample / "records", steps=1, output=tmp_path / "run"),
    ):
        seen.clear()
        call()
        assert set(seen) == {False} and is_tf32_on()


def test_xla_is_told_to_keep_all_bits():
    """XLA's program for a GPU or a TPU has the same mark as that for a CPU."""

    def program():
        square = tf.function(lambda x: x @ x, jit_compile=True, autograph=False)
        return square.experimental_get_compiler_ir(tf.eye(4))("hlo")

    with tf_startup.full_float32:
        assert "operand_precision={highest,highest}" in program()
    assert "highest" not in program()


def test_the_users_own_setting_comes_back_when_the_last_thread_is_done():
    def other_call():
        with tf_startup.full_float32:
            has_begun.set()
            may_end.wait(30)

    has_begun, may_end, thread = threading.Event(), threading.Event(), threading.Thread(target=other_call)
    with tf_startup.full_float32:
        thread.start()
        has_begun.wait(30)
    assert not is_tf32_on()
    may_end.set()
    thread.join()
    assert is_tf32_on()

    tf.config.experimental.enable_tensor_float_32_execution(False)
    with tf_startup.full_float32:
        pass
    stayed_off = not is_tf32_on()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert stayed_off


@pytest.mark.parametrize("device", ["CPU", "GPU"])
def test_a_resumed_run_says_whether_it_is_exact(device, monkeypatch, capsys):
    monkeypatch.setattr(hardware, "device_type", lambda strategy: device)
    hardware.report_inexact_resume(tf.distribute.get_strategy())
    assert ("bit for bit" in capsys.readouterr().err) == (device == "GPU")
