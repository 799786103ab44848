"""The precision and the compiling that a run gets by default. A CPU stands in for each accelerator."""

import importlib
import json
import types

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.devices import hardware
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.training import acceleration
from bert_zoo.training.starting_point import StartingPoint
from tests import helpers

AMPERE, TURING = (8, 0), (7, 5)


def pretend(monkeypatch, device_type, capabilities=()):
    """Makes each capability that of one visible GPU."""
    monkeypatch.setattr(hardware, "device_type", lambda _: device_type)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: capabilities)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})


def resolved(long_text=None, width=64, strategy=None, **flags):
    card = types.SimpleNamespace(long_text=long_text, encoder=types.SimpleNamespace(hidden_size=width))
    strategy = strategy or tf.distribute.get_strategy()
    settings = acceleration.resolve(TrainingSettings(output="run", **flags), StartingPoint(card, None), strategy)
    return settings.precision, settings.xla


@pytest.mark.parametrize(
    ("device_type", "capabilities", "expected"),
    [
        ("CPU", (), ("float32", False)),
        ("GPU", (AMPERE,), ("bfloat16", True)),
        ("GPU", (TURING,), ("float32", True)),
        ("GPU", (AMPERE, TURING), ("float32", True)),
        ("TPU", (), ("bfloat16", False)),
    ],
)
def test_the_defaults_suit_the_devices(monkeypatch, device_type, capabilities, expected):
    pretend(monkeypatch, device_type, capabilities)
    assert resolved() == expected


def test_flags_and_windows_are_left_as_they_are(monkeypatch):
    pretend(monkeypatch, "GPU", (AMPERE,))
    assert resolved(precision="float32", xla=False) == ("float32", False)
    assert resolved(long_text="windows") == ("bfloat16", False)


@pytest.fixture
def cpu_with_bfloat16(monkeypatch, tmp_path_factory):
    info = tmp_path_factory.mktemp("cpu") / "cpuinfo"
    info.write_text("flags\t: avx2 avx512f avx512_bf16 avx512_vnni\n")
    monkeypatch.setattr(hardware, "_CPU_INFO", info)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    return info


def test_a_cpu_with_the_instructions_trains_wide_encoders_in_bfloat16(cpu_with_bfloat16, monkeypatch):
    assert resolved(width=768) == ("bfloat16", False)
    assert resolved(width=768, xla=True) == ("float32", True)
    assert resolved(width=128) == ("float32", False)
    assert resolved(width=768, strategy=tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])) == ("float32", False)
    with monkeypatch.context() as patch:
        patch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
        assert resolved(width=768) == ("float32", False)
    cpu_with_bfloat16.write_text("flags\t: avx2 avx512f\n")
    assert resolved(width=768) == ("float32", False)


def test_on_a_cpu_a_comparison_stays_in_float32(cpu_with_bfloat16, jobs, monkeypatch, caplog, tmp_path):
    caplog.set_level("INFO", "bert_zoo")
    monkeypatch.setattr(defaults, "_NARROWEST_FOR_BFLOAT16_ON_A_CPU", 1)
    flags = {name: jobs["finetune"][2][name] for name in ("model", "train")}
    bert_zoo.compare(
        **flags,
        encoders="origin",
        set={"num_hidden_layers": 1},
        seeds=0,
        epochs=0.1,
        search_rates=False,
        output=tmp_path,
    )
    assert "on one CPU in float32." in caplog.text
    assert "bfloat16" not in caplog.text
    assert resolved() == ("bfloat16", False)


@pytest.mark.parametrize("name", ["finetune", helpers.exhaustive("pretrain"), helpers.exhaustive("sflm")])
def test_a_run_resumes_in_the_precision_that_it_began_with(jobs, monkeypatch, caplog, tmp_path, name):
    caplog.set_level("INFO", "bert_zoo")
    package, command, flags = jobs[name]
    train = getattr(importlib.import_module(package), command)
    with monkeypatch.context() as patch:
        patch.setattr(defaults, "precision", lambda *_: Default("bfloat16"))
        train(**flags | {"steps": 1}, output=tmp_path)
    train(**flags | {"steps": 2}, output=tmp_path)
    assert caplog.text.count("on one CPU in bfloat16.") == 2
    assert json.loads((tmp_path / "zoo.json").read_text())["settings"]["precision"] == "bfloat16"
