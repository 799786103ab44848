"""Muon, and the other settings of the recipe `efficient_pretrain`."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.errors import UserError
from bert_zoo.training.muon import Muon
from bert_zoo.training.optimizer import BertAdam
from tests import helpers


def test_muon_is_pytorchs_for_matrices_and_berts_adam_for_the_rest():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    starts = [rng.normal(size=shape).astype("float32") for shape in ((8, 24), (24, 8), (8, 24))]
    matrices = [keras.Variable(start, name="kernel") for start in starts]
    table, adams_table = (keras.Variable(starts[0], name="words") for _ in range(2))
    peers = [torch.tensor(start, requires_grad=True) for start in starts]
    muon, adam = Muon(0.1, decay_rate=0.1), BertAdam(0.1, decay_rate=0.1)
    muon.build([*matrices, table])
    adam.build([adams_table])
    peer = torch.optim.Muon(peers, 0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")

    for _ in range(3):
        gradients = [rng.normal(size=start.shape).astype("float32") for start in starts]
        muon.apply_summed([*map(tf.constant, gradients), tf.constant(gradients[0])], [*matrices, table], skip=False)
        adam.apply_summed([tf.constant(gradients[0])], [adams_table], skip=False)
        for weight, gradient in zip(peers, gradients, strict=True):
            weight.grad = torch.tensor(gradient)
        peer.step()

    for ours, theirs in zip(matrices, peers, strict=True):  # PyTorch orthogonalizes in bfloat16
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), atol=3e-3)
    np.testing.assert_array_equal(table.numpy(), adams_table.numpy())
    assert int(muon.iterations) == 3


def test_a_skipped_step_changes_neither_a_matrix_nor_its_momentum():
    matrix, muon = keras.Variable(np.eye(3, dtype="float32"), name="kernel"), Muon(0.1)
    muon.build([matrix])
    muon.apply_summed([tf.ones([3, 3])], [matrix], skip=False)
    before = matrix.numpy(), muon.first_moments[0].numpy()
    muon.apply_summed([tf.zeros([3, 3])], [matrix], skip=True)
    np.testing.assert_array_equal((matrix.numpy(), muon.first_moments[0].numpy()), before)


@pytest.fixture
def flags(sample):
    return {"data": sample / "records", "set": helpers.ONE_BLOCK, "steps": 4, "batch_size": 8, "log_steps": 1}


def losses(folder):
    last_line = helpers.metrics(folder)[-1]
    return last_line["masked_lm_loss"], last_line["eval_masked_lm_loss"]


def test_only_a_typed_masked_lm_prob_changes_the_masks_of_evaluation(flags, tmp_path):
    def untrained_losses(name, **changes):
        bert_zoo.pretrain(**flags | changes, encoder="origin", learning_rate=1e-12, output=tmp_path / name)
        return losses(tmp_path / name)

    flags["steps"] = 1
    _, usual_evaluation = untrained_losses("usual")
    training, evaluation = untrained_losses("training", training_mask_rate=0.5)
    typed_training, typed_evaluation = untrained_losses("typed", training_mask_rate=0.3, masked_lm_prob=0.5)
    assert evaluation == usual_evaluation != typed_evaluation
    assert training == typed_training


@pytest.mark.slow
def test_the_recipe_resumes_exactly_and_leaves_dropout_to_fine_tuning(flags, tmp_path):
    flags |= {"config": "efficient_pretrain", "checkpoint_steps": 2}
    bert_zoo.pretrain(**flags, output=tmp_path / "run")
    unbroken = losses(tmp_path / "run")
    card = json.loads((tmp_path / "run/zoo.json").read_text())
    assert card["encoder"]["hidden_dropout_prob"] == 0.1
    assert card["settings"]["learning_rate"] == pytest.approx(0.064 / helpers.ONE_BLOCK["hidden_size"] ** 0.5)

    for path in (tmp_path / "run/zoo.json", *tmp_path.glob("run/checkpoints/ckpt-4*")):
        path.unlink()
    bert_zoo.pretrain(**flags, output=tmp_path / "run")
    assert losses(tmp_path / "run") == unbroken

    bert_zoo.pretrain(**flags | {"set": helpers.ONE_BLOCK | helpers.NO_DROPOUT}, dropout=True, output=tmp_path / "zero")
    assert losses(tmp_path / "zero") == unbroken


@pytest.mark.slow
def test_muon_gives_the_same_losses_compiled_and_on_two_devices(flags, tmp_path):
    ways = {"plain": {}, "compiled": {"xla": True}, "mirrored": {"strategy": "mirrored"}}
    for name, changes in ways.items():
        bert_zoo.pretrain(**flags, **changes, config="efficient_pretrain", output=tmp_path / name)
        assert losses(tmp_path / name) == pytest.approx(losses(tmp_path / "plain"), abs=1e-3)


def test_a_run_that_recorded_no_optimizer_goes_on_only_with_adam(flags, tmp_path):
    flags |= {"encoder": "origin", "learning_rate": 1e-3, "steps": 0, "output": tmp_path}
    bert_zoo.pretrain(**flags)
    helpers.store_as_version_1(tmp_path, without=["optimizer"])
    with pytest.raises(UserError, match=r"other settings.*optimizer"):
        bert_zoo.pretrain(**flags, optimizer="muon")
