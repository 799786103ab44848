"""An encoder's config: its limits, its stored form, and how `--encoder`, `--model` and `--set` combine."""

import json

import pytest

import bert_zoo
from bert_zoo.settings import config_files
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.encoder import LIMITS, UNLISTED_VARIANTS
from tests import helpers
from tests.encoders import small

SHIPPED = {name: encoder_settings.resolve(name) for name in config_files.shipped("encoders")}
ENCODER_WITH_OPTION = {option: name for name, config in SHIPPED.items() for option in config.options}
ENCODER_WITH_OPTION |= {option: name for name, options in UNLISTED_VARIANTS.items() for option in options}


@pytest.mark.parametrize("key", LIMITS)
def test_a_value_past_its_limit_is_refused(key):
    name = ENCODER_WITH_OPTION.get(key, "origin")
    fitting = {"hidden_size": 1024} if key == "num_attention_heads" else {}
    small.config(name, **fitting | {key: LIMITS[key]})
    source = name if name in UNLISTED_VARIANTS else "--set"
    with pytest.raises(bert_zoo.UserError, match=f"{source}: {key} is .*, past the limit of {LIMITS[key]:,}"):
        small.config(name, **{key: LIMITS[key] + 1})


def test_every_whole_number_has_a_limit():
    for config in SHIPPED.values():
        values = config.to_dict() | config.options
        assert {key for key, value in values.items() if type(value) is int} <= LIMITS.keys()


def test_sizes_that_are_too_large_only_together_are_refused():
    xlm_roberta_xl = {
        "vocab_size": 250_880,
        "hidden_size": 2560,
        "num_attention_heads": 32,
        "intermediate_size": 10_240,
    }
    encoder_settings.resolve("origin", xlm_roberta_xl | {"num_hidden_layers": 36})
    with pytest.raises(bert_zoo.UserError, match=r"about 8\.5 billion parameters, past the limit of 4 billion"):
        encoder_settings.resolve("origin", xlm_roberta_xl | {"num_hidden_layers": 100})
    with pytest.raises(bert_zoo.UserError, match="past the limit of 4 billion"):
        small.config("textcnn", hidden_size=8192, textcnn_kernel_size=64)


def test_an_absurd_size_in_a_models_files_is_refused_by_name(words, tmp_path):
    folder = helpers.random_model(tmp_path / "ours", words, "pretrained")
    bert_zoo.convert(model=folder, to="hf", output=tmp_path / "theirs")
    for path in (folder / "zoo.json", tmp_path / "theirs" / "config.json"):
        values = json.loads(path.read_text())
        values.get("encoder", values)["num_hidden_layers"] = 10**9
        path.write_text(json.dumps(values))
        with pytest.raises(bert_zoo.UserError, match=f"{path.name}: num_hidden_layers is 1,000,000,000, past"):
            bert_zoo.load(path.parent)


@pytest.mark.parametrize("name", encoder_settings.PAPER_ENCODERS)
def test_the_papers_encoders_are_stored_as_the_first_release_stored_them(name):
    stored = json.loads((helpers.ROOT / "tests" / "store" / "version_1" / name / "zoo.json").read_text())["encoder"]
    assert encoder_settings.parse(stored, name).to_dict().items() >= stored.items()


@pytest.mark.parametrize(
    ("name", "changes"), [("modern", {}), ("modern", {"use_bias": True}), ("origin", {"embedding_size": 4})]
)
def test_the_stored_form_reads_back(name, changes):
    config = small.config(name, **changes)
    assert encoder_settings.parse(json.loads(json.dumps(config.to_dict())), name) == config


def test_modern_is_modernbert_in_a_users_file_and_at_another_models_widths(tmp_path):
    (tmp_path / "mine.yaml").write_text("variant: modern\nhidden_size: 24\n")
    from_file = encoder_settings.resolve(str(tmp_path / "mine.yaml"))
    from_model = encoder_settings.resolve("modern", model=small.config("origin", hidden_size=24))
    for config in (from_file, from_model):
        assert (config.hidden_size, config.use_bias, config.use_token_type) == (24, False, False)


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"hidden_size": 6}, "even head size"),
        ({"local_attention": 1}, "local_attention of at least 2"),
        ({"global_attn_every_n_layers": 0}, "global_attn_every_n_layers of at least 1"),
        ({"local_rope_theta": 0}, "local_rope_theta of at least 1"),
    ],
)
def test_modern_refuses_what_it_cannot_be_built_with(changes, need):
    with pytest.raises(bert_zoo.UserError, match=need):
        small.backbone("modern", **changes)
