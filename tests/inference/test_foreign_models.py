"""Models from Hugging Face, used as they are or trained further, against their own libraries and their exports."""

import json
import os

import numpy as np
import pytest

import bert_zoo
import sflm_tf
from tests import helpers
from tests.parity import tiny_checkpoints

pytestmark = pytest.mark.slow

TEXTS = ["The Cat is a fig .", "owl", "猫 plums", "it is the dog and the fox , " * 20]
SECOND_TEXTS = ["apple pear", "the fox " * 40, "lime", "fig"]
PROMPT = {"template": "{text} it is {mask} .", "label_words": {"fruit": "fig", "动物": "cat"}}
PROMPTED_AS_BERT = ("distilbert", "mpnet", "electra", "convbert", "deberta-v2")  # other families have their tokenizers


@pytest.fixture(scope="module")
def trained(transformers, sample, tmp_path_factory):
    """By family and by way of training: the starting folder, the trained model, and its export's answers."""
    root, found = tmp_path_factory.mktemp("families"), {}
    for family in tiny_checkpoints.FAMILIES:
        blocks = 2 if family == "modernbert" else 1  # only its second block attends locally
        start = tiny_checkpoints.save(root / family, family, initializer_range=0.3, num_hidden_layers=blocks)
        flags = {"model": start, "train": sample / "dev.csv", "steps": 2, "batch_size": 4, "learning_rate": 4e-5}
        found[family, "finetune"] = start, bert_zoo.finetune(**flags, output=root / f"{family}_tuned")
        if family not in PROMPTED_AS_BERT or os.environ.get("BERT_ZOO_TEST_EXHAUSTIVE"):
            prompted = sflm_tf.train(**flags, **PROMPT, method="lmbff", output=root / f"{family}_prompted")
            found[family, "prompt"] = start, prompted
    exports = [model.export(root / "serving", signatures=["text"]) for _, model in found.values()]
    served = helpers.serve([(export, {"text": helpers.AWKWARD}) for export in exports])
    return {key: (*found[key], answers) for key, answers in zip(found, served, strict=True)}


@pytest.mark.parametrize(
    ("family", "way"),
    [
        helpers.exhaustive(family, way) if way == "prompt" and family in PROMPTED_AS_BERT else (family, way)
        for family in tiny_checkpoints.FAMILIES
        for way in ("finetune", "prompt")
    ],
)
def test_each_family_trains_and_its_export_answers_as_predict_does(trained, family, way):
    start, model, served = trained[family, way]
    moved = np.abs(model.embed(TEXTS[:3]) - bert_zoo.load(start).embed(TEXTS[:3])).max()
    assert 1e-5 < moved < 0.1  # two small steps away from the checkpoint's own weights
    answers = model.predict(helpers.AWKWARD)
    assert np.ptp([answer["probabilities"]["fruit"] for answer in answers]) > 1e-3
    helpers.assert_served(served, answers)


def save_sentence_model(folder, family, poolings, dense, **keywords):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    import torch
    from sentence_transformers.sentence_transformer import modules

    encoder = tiny_checkpoints.save(folder / "encoder", family, head=None)
    steps = [modules.Transformer(str(encoder)), modules.Pooling(16, poolings)]
    if dense:
        torch.manual_seed(0)
        steps.append(modules.Dense(16 * len(poolings), 10))
        steps.append(modules.Dense(10, 6, bias=False, activation_function=torch.nn.GELU()))
        steps.append(modules.Normalize())
    theirs = sentence_transformers.SentenceTransformer(modules=steps, device="cpu", **keywords)
    theirs.save(str(folder / "model"), create_model_card=False)
    (folder / "model" / "sentence_bert_config.json").write_text('{"max_seq_length": 12, "do_lower_case": true}')
    return folder / "model", sentence_transformers.SentenceTransformer(str(folder / "model"), device="cpu")


def test_every_way_of_pooling_is_sentence_transformers(transformers, tmp_path):
    poolings = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    folder, theirs = save_sentence_model(tmp_path, "mpnet", poolings, dense=False)
    np.testing.assert_allclose(bert_zoo.load(folder).embed(TEXTS), theirs.encode(TEXTS), atol=1e-4)


def test_a_whole_pipeline_is_followed_unless_pooling_is_given(transformers, tmp_path):
    prompt = {"prompts": {"query": "It is "}, "default_prompt_name": "query"}
    folder, theirs = save_sentence_model(tmp_path, "roberta", ("cls", "mean"), dense=True, **prompt)
    model, expected = bert_zoo.load(folder), theirs.encode(TEXTS)
    np.testing.assert_allclose(model.embed(TEXTS), expected, atol=1e-4)
    assert model.embed([]).shape == (0, 6)
    rows = bert_zoo.embed(model=folder, input=[{"text": text} for text in TEXTS])
    np.testing.assert_allclose([row["embedding"] for row in rows], expected, atol=1e-4)
    export = model.export(tmp_path / "serving", signatures=["text", "embedding", "token_ids", "tokenize"])
    for served in helpers.serve(
        (export, {"text": TEXTS}, way) for way in ("serving_default", "embedding", "token_ids")
    ):
        np.testing.assert_allclose(served["embedding"], expected, atol=1e-4)

    theirs.max_seq_length = 20
    np.testing.assert_allclose(bert_zoo.load(folder, max_length=20).embed(TEXTS), theirs.encode(TEXTS), atol=1e-4)
    raw_means = bert_zoo.load(tmp_path / "encoder").embed(TEXTS)
    np.testing.assert_array_equal(model.embed(TEXTS, pooling="mean"), raw_means)


def their_logits(transformers, folder, *texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(*texts, padding=True, truncation=True, max_length=24, return_tensors="pt")
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.detach()


def test_a_classifier_takes_single_texts_and_pairs(transformers, tmp_path):
    folder = tiny_checkpoints.save(tmp_path / "model", "distilbert", "SequenceClassification")
    model = bert_zoo.load(folder, max_length=24)
    singles, pairs = model.predict(TEXTS), model.predict(TEXTS, SECOND_TEXTS)
    for answers, texts in ((singles, [TEXTS]), (pairs, [TEXTS, SECOND_TEXTS])):
        ours = [list(answer["probabilities"].values()) for answer in answers]
        np.testing.assert_allclose(ours, their_logits(transformers, folder, *texts).softmax(1), atol=1e-5)
    rows = [
        {"premise": text, "hypothesis": second, "label": answer["label"]}
        for text, second, answer in zip(TEXTS, SECOND_TEXTS, pairs, strict=True)
    ]
    assert bert_zoo.predict(model=folder, input=rows, max_length=24) == pairs
    assert model.predict(rows, text_column="premise") == singles
    likelihoods = [answer["probabilities"][answer["label"]] for answer in pairs]
    assert model.evaluate(rows)["loss"] == pytest.approx(-np.log(likelihoods).mean())

    export, one, two = model.export(tmp_path, overwrite=True), {"text": TEXTS}, {"text_pair": SECOND_TEXTS}
    of_singles = [(export, one), (export, one | {"text_pair": [""] * len(TEXTS)}), (export, one, "single")]
    of_pairs = [(export, one | two, name) for name in ("serving_default", "pair", "token_ids")]
    for given, answers in zip(helpers.serve(of_singles + of_pairs), [singles] * 3 + [pairs] * 3, strict=True):
        helpers.assert_served(given, answers)


def test_a_cross_encoder_scores_pairs_as_its_library_does(transformers, tmp_path):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    plain = tiny_checkpoints.save(tmp_path / "plain", "bert", "SequenceClassification", id2label={0: "LABEL_0"})
    sentence_transformers.CrossEncoder(str(plain), max_length=24).save(str(tmp_path / "model"), create_model_card=False)
    expected = sentence_transformers.CrossEncoder(str(tmp_path / "model")).predict(
        list(zip(TEXTS, SECOND_TEXTS, strict=True))
    )
    model = bert_zoo.load(tmp_path / "model")
    rows = [{"query": text, "passage": second} for text, second in zip(TEXTS, SECOND_TEXTS, strict=True)]
    answers = model.predict(rows)
    np.testing.assert_allclose([answer["score"] for answer in answers], expected, atol=1e-5)
    export = model.export(tmp_path / "serving", signatures=["text"])
    helpers.assert_served(*helpers.serve([(export, {"text": TEXTS, "text_pair": SECOND_TEXTS})]), answers)
    assert json.loads((export / "assets.extra" / "zoo_export.json").read_text())["max_length"] == 24


def test_a_regression_with_several_outputs_gives_them_by_name(transformers, tmp_path):
    folder = tiny_checkpoints.save(tmp_path, "bert", "SequenceClassification", problem_type="regression")
    answers = bert_zoo.load(folder, max_length=24).predict(TEXTS)
    assert tuple(answers[0]["scores"]) == tiny_checkpoints.LABELS
    ours = [list(answer["scores"].values()) for answer in answers]
    np.testing.assert_allclose(ours, their_logits(transformers, folder, TEXTS), atol=1e-5)
