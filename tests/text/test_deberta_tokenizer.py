"""DeBERTa-v3's tokenizer, from each of its forms of folder, against `transformers`."""

import io
import json

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.formatting.template import plain_template
from bert_zoo.store.foreign import hf_tokenizer
from bert_zoo.tokenization import sentence_piece
from tests.text import peers

TEXTS = peers.hard_strings(500, ("<0x41>",))
SPECIAL = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}


def sentencepiece_model(**options):
    """The bytes of a model that is laid out as DeBERTa's is: four special pieces, then the 256 bytes."""
    sentencepiece = pytest.importorskip("sentencepiece")
    for token_id, (role, token) in enumerate(SPECIAL.items()):
        options |= {f"{role}_id": token_id, f"{role}_piece": token}
    options |= {"vocab_size": 480, "hard_vocab_limit": False, "byte_fallback": True, "minloglevel": 2, "num_threads": 1}
    model = io.BytesIO()
    lines = iter([*peers.SENTENCES[:10], "hello the cat sat on the mat, and the cats sat"] * 5)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, **options)
    return model.getvalue()


def save_as_microsoft_does(folder, model_file, **config):
    """Its folders name no class, and have neither a tokenizer.json nor a mask token."""
    (folder / "spm.model").write_bytes(model_file)
    (folder / "config.json").write_text(json.dumps({"model_type": "deberta-v2"}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"vocab_type": "spm", **config}))
    return folder


@pytest.mark.parametrize(("has_character_map", "lower_case"), [(True, False), (False, True)])
def test_the_ids_are_those_of_transformers_in_and_out(transformers, tmp_path, has_character_map, lower_case):
    model_file = sentencepiece_model(normalization_rule_name="nmt_nfkc" if has_character_map else "identity")
    pieces, character_map = sentence_piece.read_pieces(model_file, SPECIAL.values(), "")
    peer = transformers.DebertaV2Tokenizer(
        [tuple(piece) for piece in pieces], do_lower_case=lower_case, _spm_precompiled_charsmap=character_map or None
    )
    expected = peer(TEXTS, add_special_tokens=False).input_ids
    peer.save_pretrained(tmp_path / "saved")
    ours = hf_tokenizer.read(tmp_path / "saved", "")
    assert peers.differences(TEXTS, ours(TEXTS).to_list(), expected) == []
    assert ours.special == {role: getattr(peer, f"{role}_token_id") for role in ours.special}

    from_model_file = hf_tokenizer.read(save_as_microsoft_does(tmp_path, model_file, do_lower_case=lower_case), "")
    assert (from_model_file.settings(), from_model_file.files()) == (ours.settings(), ours.files())
    assert hf_tokenizer.pair_format(tmp_path, "") == (1, 1)

    hf_tokenizer.write(tmp_path, ours, max_length=512, pair_template=plain_template(True))
    assert transformers.AutoTokenizer.from_pretrained(tmp_path)(TEXTS, add_special_tokens=False).input_ids == expected
    assert hf_tokenizer.read(tmp_path, "").settings() == ours.settings()

    # A mistake in measuring any token, such as one of white space, would shift the last word.
    texts = [f"{text} q" for text in TEXTS]
    spans = ours.spans(tf.constant(texts))
    places = zip(texts, spans.starts.to_list(), spans.ends.to_list(), strict=True)
    assert {text.encode()[starts[-1] : ends[-1]] for text, starts, ends in places} == {b"q"}


@pytest.mark.parametrize(
    ("options", "config", "kept_bytes", "cause"),
    [
        ({}, {"split_by_punct": True}, None, "split_by_punct=true"),
        ({}, {"add_prefix_space": False}, None, "add_prefix_space=false"),
        ({"user_defined_symbols": ["<url>"]}, {}, None, "the special piece '<url>'"),
        ({"model_type": "bpe"}, {}, None, "not a unigram model"),
        ({}, {}, -9, "damaged or cut short"),
        ({}, {}, 0, "not a usable vocabulary"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, options, config, kept_bytes, cause):
    save_as_microsoft_does(tmp_path, sentencepiece_model(**options)[:kept_bytes], **config)
    with pytest.raises(bert_zoo.UserError, match=f"^the folder: .*{cause}"):
        hf_tokenizer.read(tmp_path, "the folder")
