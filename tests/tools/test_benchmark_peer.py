"""The peer of `benchmark` must see the right answers, and its micro-batches must change no gradient."""

import dataclasses

import numpy as np
import pytest

from tools.studies.benchmark import job


@pytest.fixture
def peer(transformers):
    from tools.studies.benchmark import pytorch_peer

    return pytorch_peer


def first_rows(task_name, real, peer, count):
    """The head for a Chinese task, and its first dev rows."""
    work = job.of_suite(task_name, real / "data", None)
    tokenizer = peer.transformers.BertTokenizer.from_pretrained(real / "data/vocab/bert-base-chinese")
    rows = work.rows("dev")
    head = peer.pytorch_heads.of_task(work.task.task, tokenizer)
    return head, dataclasses.replace(rows, examples=rows.examples[:count])


def test_a_peer_that_points_at_its_own_targets_gives_the_answers_of_the_file(real, peer):
    head, rows = first_rows("clue/cmrc2018", real, peer, 100)
    features = head.features(rows)
    assert len(features) > len(rows.examples)
    logits = [np.eye(512)[[each["start_positions"], each["end_positions"]]] for each in features]
    assert head.scores(logits, rows, [])["exact_match"] > 0.95  # a few answers are too long, or not in their passage


def test_a_blank_keeps_its_mask_and_each_idiom(real, peer):
    head, rows = first_rows("clue/chid", real, peer, 20)
    for feature, question in zip(head.features(rows), rows.examples, strict=True):
        for ids, idiom in zip(feature["input_ids"], question.choices, strict=True):
            assert ids[1:5] == head.tokenizer.convert_tokens_to_ids(list(idiom))
            assert ids.count(head.tokenizer.mask_token_id) == 1


def test_micro_batches_give_the_gradients_of_the_whole_batch(real, peer, monkeypatch):
    monkeypatch.setattr(peer.torch, "autocast", lambda *_: peer.torch.enable_grad())
    head, rows = first_rows("clue/c3", real, peer, 7)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = head.model_class.from_config(peer.transformers.BertConfig(vocab_size=21128, **sizes)).eval()
    features, weight = head.features(rows), model.bert.embeddings.word_embeddings.weight
    monkeypatch.setattr(peer, "_TOKENS_TOGETHER", 1)
    loss = peer.in_micro_batches(head, model, features)
    in_parts, weight.grad = weight.grad, None
    monkeypatch.setattr(peer, "_TOKENS_TOGETHER", 10**6)
    assert peer.in_micro_batches(head, model, features) == pytest.approx(loss, rel=1e-5)
    assert (in_parts - weight.grad).norm() < 1e-3 * in_parts.norm()
