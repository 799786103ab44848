"""The Model Garden's checkpoints, against its own tasks. These need the extra `garden`."""

import importlib.util
import shutil

import numpy as np
import pytest
import tensorflow as tf
import yaml

import bert_zoo
from tests import helpers

TEXTS, SECONDS = ["The cat is a fig.", "猫 plums"], ["it is", "the owl, the dog and the fox"]
INSTALLED = importlib.util.find_spec("official") is not None
pytestmark = pytest.mark.smoke
needs_garden = pytest.mark.skipif(not INSTALLED, reason="tf-models-official is not installed")


def build(kind, params):
    from official.nlp.data import question_answering_dataloader
    from official.nlp.tasks import masked_lm, question_answering, sentence_prediction

    task, settings = {
        "pretrained": (masked_lm.MaskedLMTask, masked_lm.MaskedLMConfig),
        "classifier": (sentence_prediction.SentencePredictionTask, sentence_prediction.SentencePredictionConfig),
        "span": (question_answering.QuestionAnsweringTask, question_answering.QuestionAnsweringConfig),
    }[kind]
    data = {"validation_data": question_answering_dataloader.QADataConfig()} if kind == "span" else {}
    model = task(settings(**params["task"], **data)).build_model()
    model(model.inputs)
    return model


def assert_agrees(model, source):
    batch, expected = helpers.head_outputs(source, TEXTS, SECONDS)
    names = {"input_word_ids": "token_ids", "input_mask": "padding_mask", "input_type_ids": "segment_ids"}
    inputs = {theirs: tf.constant(batch[ours].astype("int32")) for theirs, ours in names.items()}
    if hasattr(model, "masked_lm"):
        outputs = model(inputs | {"masked_lm_positions": tf.constant(np.indices(batch["token_ids"].shape, "int32")[1])})
        outputs = [outputs["mlm_logits"], outputs["next_sentence"]]
    else:
        outputs = tf.nest.flatten(model(inputs))
    for theirs, ours in zip(outputs, expected, strict=True):
        helpers.assert_close_where_real(theirs.numpy(), ours, batch["padding_mask"])


@needs_garden
@pytest.mark.parametrize("kind", ["pretrained", "classifier", "span"])
def test_its_tasks_load_what_we_write(words, tmp_path, kind):
    source = helpers.random_model(tmp_path / "ours", words, kind)
    output = bert_zoo.convert(model=source, to="garden", output=tmp_path / "garden")
    model = build(kind, yaml.safe_load((output / "params.yaml").read_text()))
    status = tf.train.Checkpoint(model=model).read(tf.train.latest_checkpoint(str(output)))
    status.expect_partial().assert_existing_objects_matched()
    assert_agrees(model, source)
    helpers.assert_same_model(source, output, TEXTS, SECONDS)


@needs_garden
@pytest.mark.parametrize(
    ("kind", "network"), [("pretrained", "bert"), ("pretrained", "bert_v2"), ("classifier", "bert")]
)
def test_we_load_what_its_trainer_writes(words, sample, cli, tmp_path, kind, network):
    sizes = {
        "vocab_size": words.size,
        "hidden_size": 16,
        "num_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    head = {"inner_dim": 16, "num_classes": 2, "name": "next_sentence"}
    head_params = {"cls_heads": [head]} if kind == "pretrained" else {"num_classes": 3}
    params = {"task": {"model": {"encoder": {"type": network, network: sizes}, **head_params}}}
    model = build(kind, params)
    for weight in model.weights:
        weight.assign(
            np.random.default_rng(weight.shape.num_elements() + len(weight.name)).normal(0, 0.3, weight.shape)
        )
    checkpoint = tf.train.Checkpoint(model=model, **model.checkpoint_items)
    for _ in range(2):
        checkpoint.save(str(tmp_path / "run" / "ckpt"))
    shutil.copy(sample / "vocab.txt", tmp_path / "run")
    (tmp_path / "run" / "params.yaml").write_text(yaml.safe_dump(params))
    assert_agrees(model, bert_zoo.convert(model=tmp_path / "run", to="zoo", output=tmp_path / "ours"))
    sizes["num_layers"] = 3
    (tmp_path / "run" / "params.yaml").write_text(yaml.safe_dump(params))
    cli("convert", model=tmp_path / "run", to="zoo", output=tmp_path / "other").refused("ckpt-2", "not the BERT")


@pytest.mark.skipif(INSTALLED, reason="tf-models-official is installed")
def test_without_the_extra_the_way_to_get_it_is_named(words, cli, tmp_path):
    source = helpers.random_model(tmp_path / "ours", words, "pretrained")
    cli("convert", model=source, to="garden", output=tmp_path / "out").refused("[garden]")
    assert not (tmp_path / "out").exists()
