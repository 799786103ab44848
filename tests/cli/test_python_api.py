"""The public functions: their types, their signatures and their errors."""

import dataclasses
import inspect
import pickle
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import bert_zoo
import sflm_tf
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.settings import commands, keywords
from sflm_tf import cli as sflm_cli
from sflm_tf.training import Prepared
from tests.cli import stubs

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


def test_the_stubs_follow_the_settings():
    for path, text in stubs.expected().items():
        assert path.read_text(encoding="utf-8") == text, "Run `python -m tests.cli.stubs`."


@pytest.mark.parametrize("command", [*COMMANDS, *sflm_cli.COMMANDS, sflm_cli.PREPARE], ids=lambda each: each.name)
def test_the_stated_result_is_that_of_the_workflow(command):
    names = {"Any": typing.Any, "Path": Path, "Model": bert_zoo.Model, "Prepared": Prepared}
    actual = str(typing.get_type_hints(command.load())["return"])
    assert str(eval(command.returns, names)) == actual.replace("collections.abc.Iterator", "list")


@pytest.mark.slow
def test_mypy_checks_a_users_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(USERS_SCRIPT)
    line = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(script)]
    report = subprocess.run(line, cwd=stubs.ROOT, capture_output=True, text=True, check=False).stdout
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
    taken = set(inspect.signature(function).parameters) - {"self", "model"}
    assert taken == {field.name for field in dataclasses.fields(settings)} - {"model"}


def test_help_shows_keywords_and_a_function_can_be_pickled():
    text = pydoc.render_doc(bert_zoo.finetune, renderer=pydoc.plaintext)
    assert "batch_size: int = 32" in text and "-> Model" in text
    assert "steps: Steps in all, in place of `epochs`." in text
    assert pickle.loads(pickle.dumps(sflm_tf.train)) is sflm_tf.train


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bert_zoo.pretrain(data="x", output="y", stpes=3), "Unknown keyword 'stpes'. Did you mean 'steps'?"),
        (lambda: bert_zoo.pretrain(output="y"), "`data` is required."),
        (lambda: bert_zoo.load("x", max_length=0), "`max_length`: must be at least 3, got 0."),
        (lambda: sflm_tf.split(output="y", shots="--seed"), "`shots`: expected a whole number, got '--seed'."),
    ],
)
def test_errors_name_the_keyword(call, message):
    with pytest.raises(bert_zoo.UserError) as caught:
        call()
    assert str(caught.value) == message


def test_a_models_methods_name_the_keyword_too():
    model = bert_zoo.load(stubs.ROOT / "tests/store/version_1/origin")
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
