"""A model's own pipeline, in and out, against sentence-transformers with tiny random weights."""

import json

import numpy as np
import pytest

import bert_zoo
from bert_zoo.store import loading
from tests import helpers
from tests.parity import tiny_checkpoints

torch = pytest.importorskip("torch")
library = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")

TEXTS = ["The Cat is a fig.", "猫 plums", "the owl, the dog and the fox " * 9, ""]


def save_model(folder, family="bert", pooling="mean", after=(), prompt=None):
    encoder = modules.Transformer(
        str(tiny_checkpoints.save(folder.with_name("encoder"), family, None)), max_seq_length=12
    )
    prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
    steps = [encoder, modules.Pooling(16, pooling), *after]
    library.SentenceTransformer(modules=steps, device="cpu", **prompts).save(str(folder), create_model_card=False)
    return folder


def encode(folder):
    return library.SentenceTransformer(str(folder), device="cpu").encode(TEXTS)


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize(
    ("family", "pooling"), [("roberta", ("cls", "mean")), helpers.slow("mpnet", ("weightedmean", "max"))]
)
def test_a_pipeline_is_read_stored_and_written_back(tmp_path, family, pooling):
    torch.manual_seed(0)
    after = [modules.Dense(32, 8), modules.Dense(8, 5, False, torch.nn.GELU()), modules.Normalize()]
    source = save_model(tmp_path / "theirs", family, pooling, after, prompt="The fruit ")
    edit_json(source / "sentence_bert_config.json", lambda config: config | {"do_lower_case": True})
    expected = encode(source)
    ours = bert_zoo.convert(model=source, to="zoo", output=tmp_path / "ours")
    np.testing.assert_allclose(bert_zoo.load(ours).embed(TEXTS), expected, atol=1e-5)
    written = bert_zoo.convert(model=ours, to="hf", output=tmp_path / "back")
    np.testing.assert_allclose(encode(written), expected, atol=1e-6)
    assert loading.open_model(str(written)).card.sentence == loading.open_model(str(source)).card.sentence


def test_a_pipeline_that_we_cannot_compute_is_refused_by_name(tmp_path, cli):
    source = save_model(tmp_path / "theirs", after=[modules.Dense(16, 4)])
    before = helpers.contents(source)

    def last_module(**changes):
        return lambda steps: [*steps[:-1], steps[-1] | changes]

    for name, change, phrase in [
        ("modules.json", last_module(type="sentence_transformers.models.LayerNorm"), "the module LayerNorm"),
        ("modules.json", last_module(type="my_code.Dense"), "the module my_code.Dense"),
        ("modules.json", last_module(path="../outside"), "not one of the model's own folders"),
        ("modules.json", lambda steps: steps[::-1], "in the order 'Dense Pooling Transformer'"),
        ("modules.json", lambda steps: {"type": 3}, "not a list of modules"),
        ("1_Pooling/config.json", lambda config: config | {"pooling_mode": "median"}, "'median' is not allowed"),
        ("2_Dense/config.json", lambda config: config | {"activation_function": "torch.nn.Mish"}, "torch.nn.Mish"),
        ("2_Dense/config.json", lambda config: config | {"in_features": 9}, "takes 9 values"),
        ("2_Dense/config.json", lambda config: config | {"out_features": 10**12}, "units"),
        ("config_sentence_transformers.json", lambda config: config | {"truncate_dim": 2}, "truncate_dim"),
    ]:
        edit_json(source / name, change)
        with pytest.raises(bert_zoo.UserError, match=phrase):
            loading.open_model(str(source))
        assert loading.open_model(str(source), for_training=True).card.sentence is None
        (source / name).write_bytes(before[(source / name).relative_to(source)])

    edit_json(source / "modules.json", last_module(type="my_code.Dense"))
    assert cli("convert", "--noheads", model=source, to="zoo", output=tmp_path / "encoder alone").status == 0


def test_a_format_with_no_place_for_the_pipeline_says_so(tmp_path, cli):
    source = save_model(tmp_path / "theirs", after=[modules.Dense(16, 4)])
    assert "pipeline, so that is left out" in cli("convert", model=source, to="tf1", output=tmp_path / "tf1").err
    assert loading.open_model(str(tmp_path / "tf1")).card.sentence is None


@pytest.mark.parametrize("activation", [torch.nn.Sigmoid, helpers.slow(torch.nn.Identity)])
def test_a_cross_encoder_scores_as_it_does_there(tmp_path, activation):
    plain = tiny_checkpoints.save(tmp_path / "plain", "bert", "SequenceClassification", id2label={0: "LABEL_0"})
    peer = library.CrossEncoder(str(plain), device="cpu", activation_fn=activation())
    peer.save(str(tmp_path / "theirs"), create_model_card=False)
    pairs = [("the cat", "is a fig"), ("猫", "the owl, the dog")]
    expected = peer.predict(pairs)
    answers = bert_zoo.load(tmp_path / "theirs").predict(*zip(*pairs, strict=True))
    np.testing.assert_allclose([answer["score"] for answer in answers], expected, atol=1e-5)
    written = bert_zoo.convert(model=tmp_path / "theirs", to="hf", output=tmp_path / "back")
    np.testing.assert_allclose(library.CrossEncoder(str(written), device="cpu").predict(pairs), expected, atol=1e-6)
