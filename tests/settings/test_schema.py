"""Flags, keywords and config files become checked settings."""

import typing

import pytest
import yaml

from bert_zoo.cli.commands import COMMANDS
from bert_zoo.errors import UserError
from bert_zoo.settings import commands, config_files, schema
from sflm_tf.cli import COMMANDS as SFLM_COMMANDS


def finetune_settings(tmp_path, config=None, **flags):
    if config is not None:
        flags["config"] = tmp_path / "mine.yaml"
        flags["config"].write_text(config)
    return schema.resolve(commands.FinetuneSettings, {"output": "out"} | flags)


def test_flags_beat_the_config_file_which_beats_defaults(tmp_path):
    config = "learning_rate: 1e-5\nsteps: 7\nshuffle: No\nset: {a: 1, b: 2}\n"
    found = finetune_settings(tmp_path, config, steps="9", set="b=3")
    assert (found.learning_rate, found.steps, found.shuffle, found.batch_size) == (1e-5, 9, False, 32)
    assert found.set == {"a": "1", "b": "3"}


@pytest.mark.parametrize("name", config_files.shipped("recipes"))
def test_shipped_recipes_are_valid(name):
    path = config_files.find("recipes", name)
    values = config_files.read_extended("recipes", path)
    command = values.pop("description").partition(":")[0]
    assert schema.check(getattr(commands, f"{command.title()}Settings"), values, str(path))


def test_a_tilde_is_text_unless_yaml_says_it_is_null(tmp_path):
    assert finetune_settings(tmp_path, delimiter="~").delimiter == "~"
    assert finetune_settings(tmp_path, "delimiter: '~'").delimiter == "~"
    assert finetune_settings(tmp_path, "delimiter: ~").delimiter is None
    assert finetune_settings(tmp_path, "steps: 3", steps="~").steps is None


def holds_numbers(kind):
    return kind in (int, float) or any(map(holds_numbers, typing.get_args(kind)))


@pytest.mark.parametrize("command", [*COMMANDS, *SFLM_COMMANDS], ids=lambda command: command.name)
def test_every_number_and_list_has_a_limit(command):
    kinds = typing.get_type_hints(command.settings)
    for name in (field.name for field in schema.flags(command.settings)):
        if holds_numbers(kinds[name]):
            with pytest.raises(UserError, match=f"--{name}: must be (at most|below)"):
                schema.check(command.settings, {name: "a=1e31" if name == "prior" else "1e31"}, None)
        if typing.get_origin(kinds[name]) is tuple:
            with pytest.raises(UserError, match=f"--{name}: it may have at most"):
                schema.check(command.settings, {name: range(10**30)}, None)


@pytest.mark.parametrize("value", [10**5000, "9" * 5000, "nan", [[0] * 10**6]], ids=["int", "text", "nan", "list"])
def test_an_absurd_value_gets_a_short_message(tmp_path, value):
    with pytest.raises(UserError, match="--steps") as caught:
        finetune_settings(tmp_path, steps=value)
    assert len(str(caught.value)) < 200


def doubling(levels, shape):
    """YAML in which each anchor is made of the one before it."""
    lines = [f"a{level}: &a{level} {shape.replace('*', f'*a{level - 1}')}\n" for level in range(1, levels)]
    return "a0: &a0 x\n" + "".join(lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubling(60, "[*, *]"), "too large"),
        (f"long: &long {'x' * 10_000}\nmany: [{'*long, ' * 2000}]", "too large"),
        (doubling(102, "[*]"), "100 levels"),
        ("a: " + "[" * 10_000, "100 levels"),
        ("a: &a [*a]", "inside itself"),
        ("a: *b", "undefined alias"),
        ("? [a, b]\n: c", "plain text"),
        ('a: "\\UFFFFFFFF"', "out of range"),
        ("a: 1\nb: \x07\n", "line 2.*U.0007"),
        ("set:\n\ta: 1\n", "line 2.*not tabs"),
        ("steps:\xa07: 1\n", "no-break space"),
    ],
    ids=range(11),
)
def test_yaml_that_is_wrong_or_past_the_limits_is_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=rf"mine\.yaml.*{cause}"):
        finetune_settings(tmp_path, text)


def test_ordinary_anchors_work(tmp_path):
    text = "set_for:\n  rnn: &small {layers: two, sizes: [a, b]}\n  dense: *small\n" + doubling(100, "[*]")
    (tmp_path / "mine.yaml").write_text(text)
    assert config_files.read_yaml(tmp_path / "mine.yaml") == yaml.safe_load(text)


def test_rows_in_memory_are_neither_copied_nor_stored(tmp_path):
    rows = [{"text": "a private remark", "label": "yes"}]
    settings = finetune_settings(tmp_path, train=rows)
    assert settings.train.rows is rows
    assert settings.as_json()["train"] == "the `train` list"
    with pytest.raises(UserError, match="a path, a DataFrame or a list of dicts"):
        finetune_settings(tmp_path, train=["a text"])


def test_derived_settings_take_changes_then_given_flags_then_defaults():
    outer = commands.BenchmarkSettings(suite="glue", model="m", output="out", epochs=2, xla=False, overwrite=True)
    defaults = {"epochs": "5", "precision": "bfloat16", "xla": "true"}
    inner = schema.derive(commands.FinetuneSettings, outer, {"output": "in"}, without=["overwrite"], defaults=defaults)
    assert (inner.output, inner.model, inner.overwrite) == ("in", "m", False)
    assert (inner.epochs, inner.precision, inner.xla) == (2, "bfloat16", False)
