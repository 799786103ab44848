"""The public functions: their types, their signatures and their errors."""

import dataclasses
import gc
import os
import pickle
import platform
import pydoc
import re
import subprocess
import sys
import types
import typing
from pathlib import Path

import pytest

import bert_zoo
import sflm_tf
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.settings import commands, keywords, schema
from sflm_tf import cli as sflm_cli
from tests import helpers

# mypy must object to the lines that end in an error code, and to no others.
USERS_SCRIPT = """
from pathlib import Path
from typing import Any, assert_type

import bert_zoo
import sflm_tf

records = bert_zoo.data(input=Path("corpus"), vocab="vocab.txt", output="records", text_column=0)
assert_type(records, Path)
base = bert_zoo.pretrain(data=records, encoder="rnn", set={"hidden_size": 8}, weights=[3, 1], output="base")
rows = [{"text": "fine", "label": 1}]
model = bert_zoo.finetune(model=base, train=rows, class_weights={"rare": 5}, epochs=2, output=Path("mine"))
assert_type(model, bert_zoo.Model)
assert_type(bert_zoo.load(model, precision="bfloat16").backbone, bert_zoo.Backbone)
assert_type(bert_zoo.predict(model=model, input=rows), list[dict[str, Any]])
assert_type(bert_zoo.embed(model=model, input="rows.csv", output="vectors.csv"), Path)
assert_type(bert_zoo.list(), dict[str, dict[str, str]])
assert_type(model.export("serving", signatures=["text"]), Path)
assert_type(sflm_tf.train(model=base, train=rows, label_words={"1": "good"}, output="few"), bert_zoo.Model)
assert_type(sflm_tf.prepare(model=base, train="few.csv", output="few").save(), bert_zoo.Model)
sflm_tf.experiment(data_dir=Path("data"), tasks=["fewshot/cr"], seeds=range(3), output="experiment")
sflm_tf.experiment(config="mine.yaml")

bert_zoo.finetune(output="mine", epocs=2)  # call-arg
bert_zoo.vocab(input="corpus.txt")  # call-arg
bert_zoo.finetune(output="mine", epochs="two")  # arg-type
bert_zoo.finetune(output="mine", train=3)  # arg-type
bert_zoo.convert(model=model, to="onnx", output="converted")  # arg-type
bert_zoo.load("mine", max_lenght=8)  # call-arg
bert_zoo.fine_tune  # attr-defined
model.evaluate("test.csv", per_clas=True)  # call-arg
sflm_tf.split(output="split", shots=0.5)  # arg-type
"""


def keyword_types(function):
    """The type of each keyword, those of the TypedDict that the function unpacks included."""
    hints = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
    unpacked = typing.get_args(hints.pop("keywords", None))
    return hints | (typing.get_type_hints(unpacked[0]) if unpacked else {})


def choices(kind):
    return (
        set(typing.get_args(kind))
        if typing.get_origin(kind) is typing.Literal
        else set().union(*map(choices, typing.get_args(kind)))
    )


@pytest.mark.parametrize(
    ("package", "command"),
    [*((bert_zoo, each) for each in COMMANDS), *((sflm_tf, each) for each in (*sflm_cli.COMMANDS, sflm_cli.PREPARE))],
    ids=lambda each: getattr(each, "name", ""),
)
def test_the_typed_keywords_are_the_flags(package, command):
    function = getattr(package, command.name)
    defined = types.SimpleNamespace(__module__="bert_zoo.cli.functions", __qualname__=command.name)
    typed = keyword_types((typing.get_overloads(defined) or [function])[-1])
    kinds = typing.get_type_hints(command.settings)
    assert {name: choices(kind) for name, kind in typed.items()} == {
        field.name: choices(kinds[field.name]) for field in schema.flags(command.settings)
    }


@pytest.mark.slow
def test_mypy_checks_a_users_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(USERS_SCRIPT)
    line = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(script)]
    report = subprocess.run(line, cwd=helpers.ROOT, capture_output=True, text=True, check=False).stdout
    found = re.findall(r"script\.py:(\d+): error: .*\[([a-z-]+)\]$", report, re.MULTILINE)
    marked = [(str(number), text.partition("  # ")[2]) for number, text in enumerate(USERS_SCRIPT.splitlines(), 1)]
    assert found == [(number, code) for number, code in marked if code], report


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("load", commands.LoadSettings),
        ("Model.evaluate", commands.EvaluateSettings),
        ("Model.export", commands.ExportSettings),
    ],
)
def test_signatures_that_are_written_by_hand_have_every_setting(name, settings):
    function = pydoc.locate(f"bert_zoo.{name}")
    taken = set(keyword_types(function)) - {"model"}
    assert taken == {field.name for field in dataclasses.fields(settings)} - {"model"}


def test_help_shows_keywords_and_a_function_can_be_pickled():
    text = pydoc.render_doc(bert_zoo.finetune, renderer=pydoc.plaintext)
    assert "batch_size=32" in text
    assert "steps: Steps in all, in place of `epochs`." in text
    assert pickle.loads(pickle.dumps(sflm_tf.train)) is sflm_tf.train


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bert_zoo.pretrain(data="x", output="y", stpes=3), "Unknown keyword 'stpes'. Did you mean 'steps'?"),
        (lambda: bert_zoo.pretrain(), "`data` is required."),
        (lambda: bert_zoo.load("x", max_length=0), "`max_length`: must be at least 3, got 0."),
        (lambda: sflm_tf.split(output="y", shots="--seed"), "`shots`: expected a whole number, got '--seed'."),
    ],
)
def test_errors_name_the_keyword(call, message):
    with pytest.raises(bert_zoo.UserError) as caught:
        call()
    assert str(caught.value) == message


def test_a_models_methods_name_the_keyword_too():
    model = bert_zoo.load(helpers.ROOT / "tests/store/version_1/origin")
    with pytest.raises(bert_zoo.UserError, match=r"^`batch_size`: must be at least 1"):
        model.evaluate("rows.csv", batch_size=0)


@pytest.mark.parametrize(
    ("written", "reworded"),
    [
        ("Choose another --output, or pass --overwrite.", "Choose another `output`, or pass `overwrite=True`."),
        (
            "The task's rows need --nolower_case (--header=false).",
            "The task's rows need `lower_case=False` (`header=False`).",
        ),
        ("Try --strategy=tpu, --folds=3 or `--seed`.", "Try `strategy='tpu'`, `folds=3` or `seed`."),
        ("The label 'see --output' in a--model/--seed --input.csv", None),
        ("Run `bert-zoo convert --to=zoo`, or docker --rm.", None),
        ("my --model rows.csv: no such file.", None),
    ],
)
def test_flags_are_reworded_and_users_text_is_not(written, reworded):
    @keywords.names_keywords
    def function(path):
        raise bert_zoo.UserError(written)

    with pytest.raises(bert_zoo.UserError) as caught:
        function(Path("my --model rows.csv"))
    assert str(caught.value) == (reworded or written)
    assert caught.value.command_line_message == written


def test_a_model_that_is_trained_with_no_output_lasts_as_long_as_it_is_used(pretrained, sample, tmp_path):
    model = bert_zoo.finetune(model=pretrained, train=sample / "dev.csv", steps=1)
    folder, answers = Path(os.fspath(model)), model.predict(["the fig"])
    model = bert_zoo.load(model)
    gc.collect()
    assert bert_zoo.load(model.save(tmp_path / "kept")).predict(["the fig"]) == answers
    del model
    gc.collect()
    assert not folder.exists()


@pytest.mark.slow
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only there is oneDNN chosen")
def test_python_is_as_quiet_and_as_fast_as_the_command(classifier):
    script = f"""
import os, bert_zoo
bert_zoo.load({str(classifier)!r}).predict(["the fig"])
import tensorflow as tf
print(os.environ["TF_ENABLE_ONEDNN_OPTS"], tf.config.optimizer.get_experimental_options()["remapping"])
"""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    variables["CUDA_VISIBLE_DEVICES"] = ""
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True)
    assert done.stderr.splitlines() == [f"{classifier}: loaded the encoder and the classifier (41 tensors)."]
    assert done.stdout.split() == ["1", "False"], "it did not get the command's matrix kernels"
