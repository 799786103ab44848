"""The precision and the compiling that a run gets by default. A CPU stands in for each accelerator."""

import importlib
import json
import types

import pytest
import tensorflow as tf

from bert_zoo.settings.commands import TrainingSettings
from bert_zoo.training import acceleration, hardware
from tests import helpers

AMPERE, TURING = (8, 0), (7, 5)


def pretend(monkeypatch, device_type, capabilities=()):
    """Makes each capability that of one visible GPU."""
    monkeypatch.setattr(hardware, "device_type", lambda _: device_type)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: capabilities)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu})


def settled(notes=(), long_text=None, **flags):
    card = types.SimpleNamespace(long_text=long_text)
    settings = acceleration.settle(TrainingSettings(output="run", **flags), card, None, dict(notes))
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
    assert settled() == expected


def test_flags_windows_and_runs_of_an_earlier_release_are_left_as_they_are(monkeypatch):
    pretend(monkeypatch, "GPU", (AMPERE,))
    assert settled(precision="float32", xla=False) == ("float32", False)
    assert settled(long_text="windows") == ("bfloat16", False)
    assert settled(notes={"steps": 10}) == ("float32", False)


@pytest.mark.parametrize("name", ["finetune", helpers.exhaustive("pretrain"), helpers.exhaustive("sflm")])
def test_a_run_resumes_in_the_precision_that_it_began_with(jobs, monkeypatch, caplog, tmp_path, name):
    caplog.set_level("INFO", "bert_zoo")
    package, command, flags = jobs[name]
    train = getattr(importlib.import_module(package), command)
    with monkeypatch.context() as patch:
        patch.setattr(hardware, "has_bfloat16", lambda _: True)
        train(**flags | {"steps": 1}, output=tmp_path)
    train(**flags | {"steps": 2}, output=tmp_path)
    assert caplog.text.count("on one CPU in bfloat16.") == 2
    assert json.loads((tmp_path / "zoo.json").read_text())["settings"]["precision"] == "bfloat16"
