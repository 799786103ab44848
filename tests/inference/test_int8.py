"""Exports in 8 bits: their answers on servers with and without oneDNN, their size, and the count of changed answers."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import bert_zoo
from bert_zoo.formatting import batching
from bert_zoo.inference import agreement
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.questions import Question
from bert_zoo.layers import compat
from bert_zoo.serving import int8, onednn, saved_model, signatures
from bert_zoo.settings import config_files
from bert_zoo.settings import encoder as encoder_settings
from tests import helpers

TEXTS = helpers.AWKWARD
KERNEL = compat.INT8_CONVOLUTION.encode()
ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}
NO_ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "0"}


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("model"), words, "classifier")


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    return bert_zoo.export(model=model, output=tmp_path_factory.mktemp("int8"), quantize="int8", signatures="text")


def random_model(folder, words, kind, encoder, **changes):
    """The same as the helper, but also for a variant that has no shipped file."""
    if encoder in encoder_settings.UNLISTED_VARIANTS:
        (folder / "encoder.yaml").write_text(f"variant: {encoder}")
        encoder = str(folder / "encoder.yaml")
    return LoadedModel(str(helpers.random_model(folder, words, kind, encoder, **changes)))


def probabilities(answers):
    return np.array([list(answer["probabilities"].values()) for answer in answers])


@pytest.mark.parametrize("has_the_op", [True, False])
def test_a_product_is_within_the_error_of_its_rounding(has_the_op, monkeypatch):
    if not has_the_op:  # as on macOS
        monkeypatch.setattr(compat, "INT8_CONVOLUTION", "Absent")
    random = np.random.default_rng(0)
    kernel = (random.normal(size=(96, 8)) * np.logspace(-3, 1, 8)).astype(np.float32)  # columns of very unlike sizes
    states = (random.normal(size=(5, 96)) * np.logspace(-2, 2, 5)[:, None]).astype(np.float32)
    states[0] = 0
    bias = np.full(8, 1e-6, np.float32)
    layer, detector = int8.Int8Dense(kernel, bias), onednn.Detector()
    found = tf.function(lambda states: detector.run(layer, states), autograph=False)(tf.constant(states)).numpy()
    sizes = np.linalg.norm(states, axis=1)[:, None] * np.linalg.norm(kernel, axis=0) / np.sqrt(96)
    assert (np.abs(found - (states @ kernel + bias)) <= 0.05 * sizes + 1e-9).all()


@pytest.mark.smoke
def test_every_server_gives_the_same_answers_whatever_the_batch_mates(model, exported):
    requests = [(exported, {"text": TEXTS}), (exported, {"text": TEXTS[2:3]})]
    servers = [ONEDNN, ONEDNN | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, NO_ONEDNN]
    answers = [helpers.serve(requests, environment=server) for server in servers]
    exact = probabilities(bert_zoo.load(model).predict(TEXTS))
    for together, alone in answers:
        assert 1e-6 < np.abs(together["probabilities"] - exact).max() < 0.02
        np.testing.assert_allclose(together["probabilities"], answers[0][0]["probabilities"], atol=1e-4)
        np.testing.assert_allclose(alone["probabilities"][0], together["probabilities"][2], atol=1e-4)


@pytest.mark.slow
def test_only_a_server_with_onednn_looks_for_its_kernel(exported, tmp_path):
    """The copy asks for a kernel that no build has, as the export itself does on a server without oneDNN."""
    copy = shutil.copytree(exported, tmp_path / "1")
    graph = saved_model_pb2.SavedModel.FromString((copy / "saved_model.pb").read_bytes())
    nodes = [node for function in graph.meta_graphs[0].graph_def.library.function for node in function.node_def]
    products = [node for node in nodes if node.op == KERNEL.decode()]
    assert products
    for node in products:
        node.attr["_kernel"].s = b"absent"
    (copy / "saved_model.pb").write_bytes(graph.SerializeToString())
    whole, lacking = helpers.serve([(each, {"text": TEXTS}) for each in (exported, copy)], environment=NO_ONEDNN)
    assert lacking == whole
    with pytest.raises(AssertionError, match=KERNEL.decode()):
        helpers.serve([(copy, {"text": TEXTS})], environment=ONEDNN)


def test_input_counts_the_answers_that_change(model, exported, pool, cli, tmp_path):
    result = cli("export", model=model, output=tmp_path, quantize="int8", input=pool, signatures="text")
    texts = pool.read_text().splitlines()
    served = tf.saved_model.load(str(exported)).signatures["serving_default"](text=tf.constant(texts))["label"].numpy()
    changed = sum(
        label.decode() != row["label"] for label, row in zip(served, bert_zoo.load(model).predict(texts), strict=True)
    )
    assert f"{changed} of {len(texts):,} answers differ" in result.err
    description = json.loads((tmp_path / "1" / saved_model.DESCRIPTION).read_text())
    assert (description["quantize"], description["agreement"]) == ("int8", 1 - changed / len(texts))


def test_flags_that_contradict_rounding_are_refused(model, pool, cli, tmp_path):
    cli("export", model=model, output=tmp_path, input=pool).refused("--input", "--quantize")
    cli("export", model=model, output=tmp_path, quantize="int8", precision="bfloat16").refused("--precision")
    cli("export", model=model, output=tmp_path, quantize="int8", input=tmp_path / "no.csv").refused("no.csv")
    assert list(tmp_path.iterdir()) == []


def test_agreement_suits_the_type_of_answer():
    labels = agreement.measure("label", np.array([b"a", b"b", b"c", b"d"]), np.array([b"a", b"b", b"c", b"a"]))
    assert labels == (0.75, "1 of 4 answers differ, so 75.0% agree")
    first, second = np.array([1.0, 2.0, 4.0]), np.array([1.5, 1.0, 4.0])
    assert agreement.measure("score", first, second).figure == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert agreement.measure("embedding", np.eye(2), np.array([[3.0, 0.0], [1.0, 0.0]])).figure == 0.5


@pytest.mark.slow
def test_it_is_about_a_quarter_of_the_size(words, tmp_path):
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 3, "vocab_size": 10_000}
    wide = helpers.random_model(tmp_path / "wide", words, "classifier", **sizes)
    version = bert_zoo.export(model=wide, output=tmp_path / "int8", quantize="int8")
    size = sum(path.stat().st_size for path in version.rglob("*") if path.is_file())
    assert size < 0.3 * (wide / "model.safetensors").stat().st_size
    # A server copies the graph many times as it loads, so the weights must not be in it.
    assert (version / "saved_model.pb").stat().st_size < 0.25 * size


@pytest.mark.parametrize(
    ("kind", "encoder"),
    [helpers.slow(kind, "origin") for kind in ("pretrained", "span", "question")]
    + [helpers.slow("regression", encoder) for encoder in [*config_files.shipped("encoders"), "deberta"]],
)
def test_every_encoder_and_head_answers_about_as_in_float32(words, tmp_path, kind, encoder):
    model = random_model(tmp_path, words, kind, encoder)
    texts = [("fig plum cat", "owl dog fig lime"), ("cat", "pear")]
    if kind == "question":
        examples = [Question(pair, choices=("fig", "owl")) for pair in texts]
    else:
        examples = [Example(pair[: 1 if kind == "pretrained" else 2]) for pair in texts]
    makers = [signatures.of(model, in_int8) for in_int8 in (False, True)]
    rows = makers[0].formatter(batching.text_columns(examples))
    exact, rounded = (maker.answer(rows) for maker in makers)
    name = next(name for name in ("score", "logits", "embedding") if name in exact)
    if model.has_task_head:
        np.testing.assert_allclose(exact[name], model.predictor.outputs(examples, None)[name], atol=1e-5)
    assert 0 < np.abs(exact[name] - rounded[name]).max() < 0.05


@pytest.mark.parametrize("encoder", [helpers.slow("origin"), helpers.exhaustive("deberta")])
def test_no_bit_of_a_row_depends_on_its_batch_mates(words, tmp_path, encoder):
    """The model is wide, and the rows are many, so that a last bit which differs would tip some rounding."""
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_hidden_layers": 3}
    model = random_model(tmp_path, words, "classifier", encoder, **sizes)
    embed = signatures.of(model, in_int8=True).make("embedding").function
    chance = np.random.default_rng(0)
    texts = [" ".join(chance.choice(helpers.TOPICS["fruit"], chance.integers(1, 30))) for _ in range(100)]
    alone = [embed(text=tf.constant([text]))["embedding"][0] for text in texts]
    np.testing.assert_allclose(embed(text=tf.constant(texts))["embedding"], alone, atol=1e-5)
