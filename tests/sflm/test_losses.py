"""The training step against the paper's formulas, written out plainly in PyTorch on `transformers`' BERT."""

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from bert_zoo.layers.base import named_weights
from bert_zoo.store.families import registry
from sflm_tf.self_training.model import Gate
from sflm_tf.settings import RunSettings
from tests import helpers


@pytest.fixture(scope="module")
def peer(transformers, sample, tmp_path_factory):
    import torch

    torch.manual_seed(0)
    vocabulary, folder = (sample / "vocab.txt").read_text(), tmp_path_factory.mktemp("peer")
    sizes = helpers.TINY | helpers.NO_DROPOUT | {"vocab_size": len(vocabulary.split())}
    model = transformers.BertForMaskedLM(transformers.BertConfig(**sizes))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text(vocabulary)
    return model.double(), folder


def plain_predictions(model, view, words):
    """For each row on its own, with no padding: its class probabilities, and all tokens' log-probabilities."""
    import torch

    class_probabilities, token_log_probabilities = [], []
    for ids, mask, slots in zip(*(view[key].numpy() for key in ("token_ids", "padding_mask", "slots")), strict=True):
        logs = model(torch.tensor(ids[mask])[None].long()).logits[0].log_softmax(-1)
        class_logits = []
        for word in words:
            pieces = [logs[slots[number % len(slots)], token] for number, token in enumerate(word)]
            class_logits.append(len(slots) * torch.stack(pieces).mean())
        class_probabilities.append(torch.stack(class_logits).softmax(0))
        token_log_probabilities.append(logs)
    return torch.stack(class_probabilities), token_log_probabilities


def plain_losses(model, batch, words, queue, threshold, prior, is_balanced):
    """The three losses, and which unlabeled rows pass the gate."""
    import torch

    labelled, _ = plain_predictions(model, batch["labelled"], words)
    supervised = -labelled[range(len(labelled)), batch["labelled"]["labels"].numpy()].log().mean()

    weak = plain_predictions(model, batch["weak"], words)[0].detach()
    queue.append(weak.mean(0))
    aligned = weak * torch.tensor(prior) / torch.stack(queue[-2:]).mean(0)
    confidence, pseudo_labels = (aligned / aligned.sum(1, keepdim=True)).max(1)
    gate = confidence >= threshold
    strong, token_logs = plain_predictions(model, batch["strong"], words)
    row_losses = -strong[range(len(strong)), pseudo_labels].log()
    self_training = (gate * row_losses).mean()
    if is_balanced:
        of_classes = [row_losses[gate & (pseudo_labels == label)] for label in range(len(prior))]
        class_means = [share * rows.mean() for share, rows in zip(prior, of_classes, strict=True) if len(rows)]
        self_training = gate.double().mean() * sum(class_means) / sum(prior)

    masked = batch.get("masked", batch["strong"])
    if "masked" in batch:
        _, token_logs = plain_predictions(model, masked, words)
    token_losses = []
    for row, logs in enumerate(token_logs):
        positions = masked["masked_positions"][row][masked["masked_weights"][row] > 0].numpy()
        token_losses += [-logs[position, int(batch["weak"]["token_ids"][row, position])] for position in positions]
    return (supervised, self_training, torch.stack(token_losses).mean()), gate


@pytest.mark.parametrize(
    "changes",
    [
        {"demonstrations": True},
        helpers.slow({"strong_view": "crop", "label_words": "fruit:fig pear,动物:cat dog", "prior": "fruit:3,动物:1"}),
        {"separate_masked_lm": True, "label_words": "fruit:figs,动物:cat", "uneven_words": "own_slots"},
        {"label_words": "fruit:figs,动物:cat", "balanced_loss": False},
    ],
    ids=str,
)
def test_losses_and_gradients_equal_a_plain_implementation(peer, flags, changes):
    model, folder = peer
    flags |= {"model": folder, "batch_size": 32, "mu": 1, "supervised_share": 0} | changes  # a queue of two steps
    prepared, queue = sflm_tf.prepare(**flags | {"threshold": 0.5, "estimate_prior": False}), []
    ours, prior = prepared.model, [3.0, 1.0] if "prior" in changes else [1.0, 1.0]
    batches = list(prepared.batches.take(3))
    # A threshold that some rows pass and some don't.
    q = tf.nn.softmax(ours(batches[0]["weak"])).numpy()
    aligned = q * prior / q.mean(0)
    threshold = ours.gate.threshold = float(np.median(aligned.max(1) / aligned.sum(1)))
    weights, gates = named_weights(ours), []
    for batch in batches:
        with tf.GradientTape() as tape:
            logs = ours.objective(ours.add_loss_weights(batch))
        is_balanced = changes.get("balanced_loss", True)
        losses, gate = plain_losses(model, batch, ours.prompt.word_ids, queue, threshold, prior, is_balanced)
        total = losses[0] + 0.5 * losses[1] + 0.1 * losses[2]
        keys = ("supervised_loss", "self_training_loss", "masked_lm_loss", "loss", "accepted")
        expected = [value.item() for value in (*losses, total, gate.double().mean())]
        assert [float(logs[key]) for key in keys] == pytest.approx(expected, abs=1e-5)
        gates += gate.tolist()
    assert 0.1 < np.mean(gates) < 0.9
    model.zero_grad()
    total.backward()
    theirs = dict(model.named_parameters())
    table = registry.FAMILIES["bert"].weight_table(ours.backbone.config, "pretraining")
    gradients = tape.gradient(
        logs["loss"], {name: weight.value for name, weight in weights.items() if weight.trainable}
    )
    compared = {name: gradient for name, gradient in gradients.items() if gradient is not None}
    assert len(compared) == len(theirs)
    for name, gradient in compared.items():
        plain = theirs[table[name].name].grad.numpy()
        np.testing.assert_allclose(
            tf.convert_to_tensor(gradient), plain.T if table[name].transposed else plain, atol=1e-5, rtol=1e-3
        )


def test_alignment_on_a_worked_example():
    def accepted(threshold, **changes):
        gate = Gate(RunSettings(model="", output="", threshold=threshold, **changes), [0.5, 0.5])
        return gate(tf.constant([[0.9, 0.1], [0.7, 0.3]]), tf.ones(2)).numpy().tolist()

    # Aligned, the rows are [0.6923, 0.3077] and [0.3684, 0.6316].
    assert accepted(0.6315) == [[1, 0], [0, 1]]
    assert accepted(0.6317) == accepted(0.6922) == [[1, 0], [0, 0]]
    assert accepted(0.6924) == [[0, 0], [0, 0]]
    assert accepted(0.6924, alignment=False) == [[1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, [2 / 3, 2 / 3, 2 / 3, 1]), ({"balanced_loss": False}, [1, 1, 1, 1]), ({"alignment": False}, [1, 1, 1, 1])],
)
def test_each_class_has_its_share_of_the_accepted_rows_weight(changes, expected):
    """The third class has no accepted row, and its share is not given to the others."""
    gate = Gate(RunSettings(model="", output="", **changes), [0.5, 0.25, 0.25])
    pseudo_labels = tf.one_hot([0, 0, 0, 1, -1], 3)
    assert gate.balancing_weights(pseudo_labels).numpy()[:4] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("confidences", "threshold", "expected"),
    [
        ([0.3, 0.4, 0.45, 0.99], None, [0, 1, 1, 0]),  # the mean is 0.383, as the filler does not count
        ([0.3, 0.4, 0.45, 0.99], 0.95, [0, 0, 0, 0]),
        ([0.94, 0.96, 0.99, 0.3], None, [0, 1, 1, 0]),  # the mean is 0.963, which is over the limit
    ],
)
def test_with_no_threshold_the_more_confident_rows_pass_among_many_classes(confidences, threshold, expected):
    settings = RunSettings(model="", output="", threshold=threshold, alignment=False)
    probabilities = [[confidence] + [(1 - confidence) / 9] * 9 for confidence in confidences]
    real_rows = tf.constant([1.0, 1.0, 1.0, 0.0])
    pseudo_labels = Gate(settings, [0.1] * 10)(tf.constant(probabilities), real_rows)
    assert pseudo_labels.numpy()[:, 0].tolist() == expected


def test_no_gradient_flows_through_the_teacher(flags):
    """A word that only the weak view holds gets no gradient, although the pseudo-labels count."""
    prepared = sflm_tf.prepare(**flags | {"supervised_share": 0, "masked_lm_weight": 0, "strong_view": "dropout"})
    batch, words = next(iter(prepared.batches)), prepared.model.backbone.embeddings.words.value
    unused = 1  # [UNK]
    assert not any((view["token_ids"] == unused).numpy().any() for view in batch.values())

    def gradient(view):
        ids = batch[view]["token_ids"].numpy()
        ids[:, 1] = unused
        with tf.GradientTape() as tape:
            logs = prepared.model.objective(
                prepared.model.add_loss_weights(batch | {view: batch[view] | {"token_ids": tf.constant(ids)}})
            )
        assert logs["accepted"] == 1
        return np.abs(tf.convert_to_tensor(tape.gradient(logs["loss"], words))[unused]).sum()

    assert gradient("weak") == 0 < gradient("strong")


def test_scores_train_on_the_kl_divergence(real, pretrained, tmp_path):
    prepared = sflm_tf.prepare(
        model=pretrained,
        task="fewshot/stsb",
        data_dir=real / "data" / "glue" / "STS-B",
        template="{text} {mask} {text_pair}",
        label_words="low:cat,high:fig",
        set=helpers.NO_DROPOUT,
        output=tmp_path,
    )
    batch = next(iter(prepared.batches))
    assert batch.keys() == {"labelled", "masked"}  # pseudo-labels mean nothing for scores
    scipy = pytest.importorskip("scipy.stats")
    share, p = batch["labelled"]["labels"].numpy() / 5, tf.nn.softmax(prepared.model(batch["labelled"])).numpy()
    expected = scipy.entropy(np.stack([1 - share, share], 1), p, axis=1).mean()
    assert float(prepared.model.objective(prepared.model.add_loss_weights(batch))["supervised_loss"]) == pytest.approx(
        expected, abs=1e-6
    )
    model = prepared.save()
    (answer,) = model.predict(["cat"], ["fig"])
    assert 0 < answer["score"] < 5
    assert {"pearson", "spearman"} <= model.evaluate(task="glue/stsb", data_dir=real / "data" / "glue" / "STS-B").keys()
