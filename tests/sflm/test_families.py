"""Prompts and training with every family of checkpoint, against `transformers`."""

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from bert_zoo.formatting import cloze
from bert_zoo.formatting.template import Formatter
from bert_zoo.layers.base import named_weights
from bert_zoo.store import loading
from sflm_tf.prompts import search, syntax
from tests import helpers
from tests.parity import tiny_checkpoints

FAMILIES = [helpers.slow(name) for name in tiny_checkpoints.FAMILIES if name not in ("bert", "modernbert")]
FAMILIES.append("modernbert")

# A template, a row's texts, a label word, and the sentence that they make.
SENTENCES = [
    ("{text} It was {mask}.", ["A fine film."], "great", "A fine film. It was great."),
    ("*cls**sent_0*_It_was*mask*.*sep+*", [" Naïve, 1,000× too long! "], "bad", "Naïve, 1,000× too long! It was bad."),
    ("Topic: {mask}. {text}", ["Who won?"], "sport", "Topic: sport. Who won?"),
    ("{text}? {mask}, {text_pair}", ["It rains", "we stay in"], "Yes", "It rains? Yes, we stay in"),
    ("*cls**sent-_0*?*mask*,*+sentl_1**sep+*", ["It rains.", "Émile left"], "No", "It rains? No, émile left"),
]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"])
def test_a_filled_template_has_the_ids_of_its_sentence(hub, transformers, name):
    tokenizer, peer = loading.open_tokenizer(f"hf://{name}"), transformers.AutoTokenizer.from_pretrained(name)
    sentences = list(SENTENCES)
    if "xlm" in name:  # Chinese has no spaces, so SentencePiece must put none around the mask
        sentences.append(("{text}总之很{mask}。", ["送餐太慢了。"], "差", "送餐太慢了。总之很差。"))
        sentences.append(("{text}：{mask}。", ["谁点的餐"], "我", "谁点的餐：我。"))
    for source, texts, word, sentence in sentences:
        (word_ids,) = syntax.word_ids(tokenizer, ["class"], [word])
        template = syntax.with_slots(syntax.parse(source, tokenizer, len(texts)), (word_ids,), "one_slot")
        columns = [tf.constant([text]) for text in texts]
        rows = Formatter(tokenizer, template, 64)(columns)
        token_ids, slots = rows["token_ids"].numpy()[0], rows["slots"].numpy()[0]
        expected = np.array(peer.encode(sentence))
        assert tuple(expected[slots]) == word_ids, sentence
        demonstration = Formatter(tokenizer, cloze.answered(template, word_ids, None), 64)(columns)
        assert demonstration["token_ids"].to_list() == [expected[1:].tolist()]
        expected[slots] = peer.mask_token_id
        assert token_ids.tolist() == expected.tolist()

    # Whatever the search picks is logged as a word that gives the same token when it is typed as a flag.
    candidates = [int(token_id) for token_id in search._whole_word_ids(tokenizer)[::500]]
    english = [token_id for token_id in candidates if tokenizer.spelling(token_id).isascii()]
    assert len(english) > 30
    for token_id in english:
        assert peer.encode(" " + tokenizer.spelling(token_id), add_special_tokens=False) == [token_id]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_finds_words_scores_them_as_its_library_does_and_trains_its_top(transformers, tmp_path, family):
    import torch

    folder = tiny_checkpoints.save(tmp_path / "model", family)
    peer, peer_tokenizer = tiny_checkpoints.build(family), tiny_checkpoints.tokenizer(family)
    rows = [{"text": f"the {word} is the {word}", "label": int(word < "f")} for word in ("cat", "dog", "fig", "owl")]
    flags = {"template": "{text} it is {mask} .", "train_layers": 1, "supervised_share": 0, "threshold": 0}
    prepared = sflm_tf.prepare(
        model=folder, train=rows, unlabeled=rows, mask_rate=0.5, output=tmp_path / "out", **flags
    )
    model, batch = prepared.model, next(iter(prepared.batches))

    word_ids = [token_id for (token_id,) in model.prompt.word_ids]
    for word, token_id in zip(model.prompt.words, word_ids, strict=True):
        token_ids = peer_tokenizer.encode(" " + word, add_special_tokens=False)
        assert token_ids[-1] == token_id
        assert len(token_ids) == 1 or not word.isascii()  # before Chinese, SentencePiece's space stands alone

    labelled = {key: torch.tensor(values.numpy()).long() for key, values in batch["labelled"].items()}
    token_logits = peer(labelled["token_ids"], attention_mask=labelled["padding_mask"]).logits.detach()
    expected = token_logits[labelled["token_ids"] == peer_tokenizer.mask_token_id][:, word_ids]
    np.testing.assert_allclose(model(batch["labelled"]), expected, atol=1e-4)

    weak, strong = (batch[view]["token_ids"].numpy() for view in ("weak", "strong"))
    special = peer_tokenizer.all_special_ids
    assert not np.isin(weak[weak != strong], special).any()
    assert set(strong[weak != strong]).intersection(special) == {peer_tokenizer.mask_token_id}

    before = {name: weight.numpy() for name, weight in named_weights(model).items()}
    assert float(model.train_step(batch)["accepted"]) == pytest.approx(1)
    changed = [name for name, weight in named_weights(model).items() if np.any(weight.numpy() != before[name])]
    parts = {name.removeprefix("encoder/").removeprefix("variant/").partition("/")[0] for name in changed}
    top_block = f"block_{len(model.backbone.blocks) - 1}"
    assert parts - {"training_state", "final_norm"} == {top_block, "masked_lm"}
