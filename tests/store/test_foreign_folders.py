"""Hugging Face folders with mistakes or oddities, their casing, and what is fetched from the hub."""

import fnmatch
import json
import shutil

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import bert_zoo
from bert_zoo.store import loading
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers
from tests.parity import tiny_checkpoints

TEXTS = ["the cat", "a FIG"]


def as_foreign(source, folder):
    """A folder that seems to have been written by `transformers`."""
    bert_zoo.convert(model=source, to="hf", output=folder)
    (folder / "zoo_card.json").unlink()
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory, words):
    """A classifier that says it is cased, though its vocabulary has no capitals, as bert-base-chinese does."""
    root = tmp_path_factory.mktemp("foreign")
    cased = WordPiece(words.tokens, "", lower_case=False)
    return as_foreign(helpers.random_model(root / "ours", cased, "classifier", num_hidden_layers=1), root / "theirs")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def edit_config(folder, name="config.json", **changes):
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))


def ids_of_fig(tokenizer):
    return tokenizer(["FIG", "fig"]).to_list()


def test_a_flag_overrides_a_foreign_casing_but_not_ours(folder, tmp_path, cli):
    capitals, small = ids_of_fig(loading.open_model(str(folder)).card.tokenizer)
    assert capitals != small
    log = cli("convert", "--lower_case", model=folder, to="zoo", output=tmp_path / "lower").err
    assert "warning" in log.lower()
    assert ids_of_fig(loading.open_tokenizer(str(tmp_path / "lower"))) == [small, small]
    result = cli("convert", "--nolower_case", model=tmp_path / "lower", to="zoo", output=tmp_path / "cased")
    result.refused("contradicts")
    assert "warning" not in cli("convert", "--nolower_case", model=folder, to="zoo", output=tmp_path / "cased").err
    assert not loading.open_model(str(tmp_path / "cased"), for_training=True).card.tokenizer.lower_case


def test_training_lower_cases_a_vocabulary_with_no_capitals(folder, sample, tmp_path, cli):
    log = cli("finetune", model=folder, train=sample / "dev.csv", steps=1, output=tmp_path / "out").err
    assert log.count("no capitals, so the text is lower-cased") == 1
    capitals, small = ids_of_fig(loading.open_tokenizer(str(tmp_path / "out")))
    assert capitals == small
    assert loading.open_tokenizer(str(folder), for_training=True).lower_case
    assert not loading.open_model(str(folder), False, for_training=True).card.tokenizer.lower_case

    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text((folder / "vocab.txt").read_text().replace("lime", "Lime"))
    assert not loading.open_model(str(folder), for_training=True).card.tokenizer.lower_case


@pytest.mark.slow
def test_chinese_bert_keeps_its_capitals_in_training(hub, real):
    texts = (real / "cases" / "chinese-capitals.csv").read_text().splitlines()[1:]
    source = "hf://google-bert/bert-base-chinese"
    as_published, for_training = (loading.open_tokenizer(source, for_training=flag) for flag in (False, True))
    wanted = {for_training.ids["nba"], for_training.ids["cpu"]}
    assert not wanted & set(as_published(texts).flat_values.numpy())
    assert wanted <= set(for_training(texts).flat_values.numpy())


def test_a_classifier_takes_single_texts_or_pairs_until_it_is_told(folder, tmp_path, cli):
    model = bert_zoo.load(folder)
    assert model.labels == ["a", "b", "c"]
    for_pairs = model.predict(TEXTS, TEXTS)
    assert for_pairs != model.predict(TEXTS)
    cli("convert", model=folder, to="zoo", labels="x,y", output=tmp_path / "pairs").refused("3 classes")
    pinned = bert_zoo.load(
        bert_zoo.convert(model=folder, to="zoo", pair=True, labels="x,y,z", output=tmp_path / "pairs")
    )
    assert list(pinned.predict(TEXTS, TEXTS)[0]["probabilities"].values()) == [*for_pairs[0]["probabilities"].values()]
    with pytest.raises(bert_zoo.UserError, match="takes pairs"):
        pinned.predict(TEXTS)


def test_a_classifier_of_an_unknown_class_needs_convert(folder, tmp_path, cli):
    edit_config(folder, architectures=["MyMeanPooledClassifier"])
    with pytest.raises(bert_zoo.UserError, match="convert"):
        bert_zoo.load(folder).predict(TEXTS)
    assert cli("convert", model=folder, to="zoo", output=tmp_path / "ours").status == 0
    assert loading.open_model(str(tmp_path / "ours")).card.labels == ("0", "1", "2")


@pytest.mark.parametrize("id2label", [{"0": "a", "1": "a", "2": "b"}, {"0": "a"}, {"x": "a"}, ["a", "b", "c"]])
def test_outputs_whose_names_do_not_fit_are_numbered(folder, id2label):
    edit_config(folder, id2label=id2label)
    assert loading.open_model(str(folder)).card.labels == ("0", "1", "2")


def test_robertas_padding_id_may_be_null(transformers, tmp_path):
    edit_config(tiny_checkpoints.save(tmp_path, "roberta"), pad_token_id=None)
    positions = loading.open_model(str(tmp_path)).arrays()["encoder/embeddings/positions"]
    whole_table = helpers.weights(tmp_path)["roberta.embeddings.position_embeddings.weight"]
    np.testing.assert_array_equal(positions, whole_table[2:])


def test_bfloat16_weights_on_a_remote_path(folder):
    halved = {name: value.astype(ml_dtypes.bfloat16) for name, value in helpers.weights(folder).items()}
    safetensors.numpy.save_file(halved, folder / "model.safetensors")
    for path in folder.iterdir():
        with tf.io.gfile.GFile(f"ram://bfloat16/{path.name}", "wb") as file:
            file.write(path.read_bytes())
    for source in (str(folder), "ram://bfloat16"):
        bias = loading.open_model(source).arrays()["classifier/bias"]
        np.testing.assert_array_equal(bias, halved["classifier.bias"].astype(np.float32))


def test_quantized_weights_are_refused(folder):
    weights = helpers.weights(folder)
    weights["bert.pooler.dense.weight"] = weights["bert.pooler.dense.weight"].astype(np.int8)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    with pytest.raises(bert_zoo.UserError, match="of type I8"):
        bert_zoo.load(folder)


def test_a_shard_outside_the_folder_is_not_followed(folder, tmp_path):
    (tmp_path / "outside").mkdir()
    outside = (folder / "model.safetensors").rename(tmp_path / "outside" / "w.safetensors")
    for name in ("../outside/w.safetensors", str(outside), "*", ".."):
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"classifier.bias": name}}))
        with pytest.raises(bert_zoo.UserError, match="not a file in the model's own folder"):
            loading.open_model(str(folder))


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"hidden_size": 8192, "num_hidden_layers": 8}, "the weights' file has only"),
        ({"max_position_embeddings": "many"}, "max_position_embeddings"),
        ({"hidden_act": {"a": 1}}, "hidden_act"),
        ({"model_type": ["bert"]}, "cannot be read"),
    ],
)
def test_an_absurd_config_is_refused_before_anything_is_built(folder, changes, phrase):
    edit_config(folder, **changes)
    with pytest.raises(bert_zoo.UserError, match=phrase):
        loading.open_model(str(folder))


@pytest.mark.parametrize("name", ["config.json", "modules.json", "model.safetensors.index.json", "model.safetensors"])
def test_deep_nesting_is_refused(folder, name):
    text = b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    (folder / name).write_bytes(len(text).to_bytes(8, "little") + text if name == "model.safetensors" else text)
    with pytest.raises(bert_zoo.UserError, match=name):
        loading.open_model(str(folder))


@pytest.fixture
def fetched(folder, tmp_path, monkeypatch):
    """Stands in for the hub, with `folder` as its one model. The result is the folder of what has been fetched."""
    cache = tmp_path / "first-commit"
    cache.mkdir()

    def hf_hub_download(name, filename, revision, tqdm_class):
        return shutil.copy(folder / filename, cache)

    def snapshot_download(name, revision, allow_patterns, tqdm_class):
        assert revision == "first-commit", "the branch may have moved since the config was fetched"
        for path in folder.iterdir():
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return cache

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda name, revision: [p.name for p in folder.iterdir()])
    return cache


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("config.json", {"model_type": "albert"}, "'albert' model"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
        ("modules.json", [{"type": "my_code.Encoder", "path": ""}], "my_code.Encoder"),
    ],
)
def test_a_model_is_refused_before_its_weights_are_fetched(folder, fetched, name, content, phrase):
    (folder / name).write_text(json.dumps(content))
    with pytest.raises(bert_zoo.UserError, match=phrase):
        loading.open_model("hf://org/name")
    assert not (fetched / "model.safetensors").exists()


def test_weights_are_fetched_for_a_model_but_not_for_its_tokenizer(fetched):
    loading.open_tokenizer("hf://org/name")
    assert not (fetched / "model.safetensors").exists()
    assert loading.open_model("hf://org/name").weight_files == (fetched / "model.safetensors",)
