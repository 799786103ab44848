"""The loss of in-batch negatives: what it leaves out, and that splitting a batch does not change it."""

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.models import bi_encoder
from bert_zoo.models.bi_encoder import BiEncoder
from bert_zoo.models.embedder import VectorHead
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.training.optimizer import BertAdam
from tests import helpers
from tests.search import samples


@pytest.fixture(scope="module")
def start(words, tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    return helpers.random_model(folder, words, "pretrained", num_hidden_layers=1, **helpers.NO_DROPOUT)


def train(start, output, job, **keywords):
    settings = {"batch_size": 7 if job == "retrieval" else 9, "negatives": 2, "learning_rate": 1e-3, "log_steps": 1}
    settings |= {"model": start, "train": samples.pairs(), "steps": 3, "dev_fraction": 0, job: True}
    bert_zoo.finetune(**settings | keywords, output=output)
    return [(line["loss"], line["gradient_norm"]) for line in helpers.metrics(output)]


@pytest.fixture(scope="module")
def whole(start, tmp_path_factory):
    folders = {job: tmp_path_factory.mktemp(job) for job in ("retrieval", "ranking")}
    return {job: (folder, train(start, folder, job)) for job, folder in folders.items()}


@pytest.mark.parametrize(
    ("job", "split"),
    [
        ("retrieval", {"accumulation": 3}),
        helpers.slow("retrieval", {"strategy": "mirrored", "accumulation": 2}),
        helpers.exhaustive("retrieval", {"strategy": "mirrored"}),
        helpers.exhaustive("retrieval", {"xla": True}),
        helpers.exhaustive("retrieval", {"xla": True, "accumulation": 2}),
        helpers.exhaustive("retrieval", {"xla": True, "strategy": "mirrored", "accumulation": 2}),
        helpers.exhaustive("ranking", {"strategy": "mirrored", "accumulation": 2}),
        helpers.exhaustive("ranking", {"xla": True}),
    ],
    ids=str,
)
def test_a_batch_in_pieces_trains_as_the_whole_batch_does(job, split, start, whole, tmp_path):
    folder, figures = whole[job]
    split_figures = train(start, tmp_path / "split", job, **split)
    np.testing.assert_allclose(split_figures, figures, rtol=2e-4)
    helpers.assert_same_weights(folder, tmp_path / "split", 2e-4)


@pytest.mark.parametrize("compiled", [False, helpers.exhaustive(True)])
def test_the_second_pass_has_the_dropout_of_the_first(compiled):
    """The reference embeds the same micro-batches once, with the same seeds, under one tape."""
    config = encoder_settings.resolve("origin", helpers.ONE_BLOCK | {"vocab_size": 30, "hidden_dropout_prob": 0.4})
    model = helpers.randomize(BiEncoder(Backbone(config), ["mean"], VectorHead((), True), "cosine"))
    model.compile(BertAdam(0.0))
    ids = np.random.default_rng(0).integers(30, size=(2, 4, 6), dtype=np.int32)
    queries, passages = ({"token_ids": each, "segment_ids": 0 * each, "padding_mask": each >= 0} for each in ids)
    queries |= {"target": np.arange(4), "weights": np.ones(4, np.float32), "competes": np.ones((4, 4), bool)}
    batch = tf.nest.map_structure(tf.constant, {"queries": queries, "passages": passages | {"place": np.arange(4)}})

    @tf.function(jit_compile=compiled, autograph=False)
    def reference():
        with tf.GradientTape() as tape:
            halves = [tf.nest.map_structure(lambda rows, at=at: rows[at : at + 2], batch) for at in (0, 2)]
            first, second = (tf.concat(side, 0) for side in zip(*map(model._vectors, halves), strict=True))
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(4), 20 * first @ tf.transpose(second))
            )
        gradients = tape.gradient(loss, [weight.value for weight in model.trainable_variables])
        return loss, tf.linalg.global_norm([tf.convert_to_tensor(each) for each in gradients if each is not None])

    seeds = model.backbone.seeds.state
    seed_before = seeds.numpy()
    expected, seed_after = reference(), seeds.numpy()
    seeds.assign(seed_before)
    model.micro_batches = 2
    model.optimizer.build(model.trainable_variables)
    logs = tf.function(model.train_step, jit_compile=compiled, autograph=False)(batch)
    np.testing.assert_allclose([logs["loss"], logs["gradient_norm"]], expected, rtol=1e-4)
    assert seeds.numpy().tolist() == seed_after.tolist() != seed_before.tolist()


def test_the_loss_leaves_out_other_answers_and_repeated_passages(start, tmp_path):
    """One step holds every pair. `FIG` and `fig` are one query to the model, and `Cat` and `cat` one passage."""
    pairs = [("fig", "cat"), ("FIG", "dog"), ("pear", "Cat"), ("plum", "owl"), ("lime", "fox")]
    rows = [{"query": query, "passage": passage} for query, passage in pairs]
    bert_zoo.finetune(model=start, train=rows, retrieval=True, steps=1, output=tmp_path)
    model, passages = bert_zoo.load(start), ["cat", "dog", "owl", "fox"]
    vectors = [model.embed(texts) for texts in ([query for query, _ in pairs], passages)]
    queries, columns = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in vectors)
    logits = 20 * queries @ columns.T
    logits[0, 1] = logits[1, 0] = -np.inf
    targets = [passages.index(passage.lower()) for _, passage in pairs]
    expected = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[range(5), targets])
    assert helpers.metrics(tmp_path)[0]["loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("winds_back", [True, False])
def test_each_replica_repeats_its_own_dropout(winds_back, words, tmp_path, monkeypatch):
    """A cosine's gradient is at right angles to the vector for which it was taken, and to hardly any other."""

    def objective(model, batch):
        vectors, _ = model._vectors(batch)
        products = tf.reduce_sum(vectors * batch["queries"]["vector_gradients"], axis=1)
        return {"loss": tf.reduce_sum(tf.abs(products))}

    monkeypatch.setattr(BiEncoder, "objective", objective)
    if not winds_back:
        monkeypatch.setattr(bi_encoder, "assign_here", lambda variable, value: None)
    start = helpers.random_model(tmp_path / "start", words, "pretrained", num_hidden_layers=1)
    gaps = [gap for gap, _ in train(start, tmp_path / "out", "retrieval", strategy="mirrored", accumulation=2)]
    assert max(gaps) < 1e-4 if winds_back else min(gaps) > 1e-3


@pytest.mark.exhaustive
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_a_split_batch_trains_in_half_precision(precision, start, whole, tmp_path):
    losses = [loss for loss, _ in train(start, tmp_path, "retrieval", accumulation=2, precision=precision)]
    assert losses[0] == pytest.approx(whole["retrieval"][1][0][0], rel=0.05)
