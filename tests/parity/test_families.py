"""Every family and head, in and out, against tiny random models of `transformers`."""

import json

import numpy as np
import pytest

import bert_zoo
from bert_zoo.store import loading
from tests import helpers
from tests.parity import peers, tiny_checkpoints

TEXTS, SECONDS = ["The cat is a fig.", "猫 plums"], ["it is", "the owl, the dog and the fox"]
KIND_OF_HEAD = {
    "MaskedLM": "pretrained",
    "SequenceClassification": "classifier",
    "MultipleChoice": "reader",
    "QuestionAnswering": "reader",
    "TokenClassification": "tagger",
}


def open_peer(transformers, folder, head):
    auto_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    model, report = auto_class.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"]
    return model.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def check_in_and_out(transformers, tmp_path, family, head, **changes):
    """Their folder becomes ours, which computes what theirs does, and then theirs again. Returns our model."""
    source = tiny_checkpoints.save(tmp_path / "theirs", family, head, **changes)
    ids, states, logits = peers.their_outputs(*open_peer(transformers, source, head), TEXTS, SECONDS)

    stored = loading.open_model(str(bert_zoo.convert(model=source, to="zoo", output=tmp_path / "ours")))
    batch = peers.our_inputs(stored, TEXTS, SECONDS)
    assert peers.unpadded_ids(batch) == ids
    our_states, our_logits = peers.our_head(stored)(batch)
    assert peers.largest_gap(our_states, states) < 2e-5
    assert peers.largest_gap(our_logits, logits) < 2e-5

    written = bert_zoo.convert(model=tmp_path / "ours", to="hf", output=tmp_path / "back")
    ids_back, _, logits_back = peers.their_outputs(*open_peer(transformers, written, head), TEXTS, SECONDS)
    assert ids_back == ids
    assert peers.largest_gap(logits_back, logits) < 1e-6
    return stored


@pytest.mark.parametrize(
    ("family", "head"),
    [
        (family, head) if head == "SequenceClassification" else helpers.slow(family, head)
        for family in tiny_checkpoints.FAMILIES
        for head in tiny_checkpoints.HEADS
    ],
)
def test_a_family_and_head_in_and_out(transformers, tmp_path, family, head):
    card = check_in_and_out(transformers, tmp_path, family, head).card
    assert (card.family.name, card.kind) == (family, KIND_OF_HEAD[head])
    config = json.loads((tmp_path / "back" / "config.json").read_text())
    assert config["architectures"] == [f"{tiny_checkpoints.FAMILIES[family][0]}For{head}"]
    if head.endswith("Classification"):
        assert card.labels == tuple(config["id2label"].values()) == tiny_checkpoints.LABELS


MODERN_BIASES = dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), True)


@pytest.mark.parametrize(
    ("family", "head", "changes"),
    [
        ("roberta", "SequenceClassification", {"type_vocab_size": 2}),  # the second text must not get segment 1
        helpers.slow("mpnet", None, {}),
        helpers.slow("deberta-v2", None, {"max_relative_positions": -1, "pos_att_type": "p2c|c2p"}),
        helpers.slow("deberta-v2", "SequenceClassification", {"type_vocab_size": 2, "pooler_hidden_act": "tanh"}),
        helpers.slow("distilbert", None, {"activation": "relu", "sinusoidal_pos_embds": True}),
        helpers.slow("electra", "MaskedLM", {"embedding_size": 16, "hidden_act": "relu"}),
        helpers.slow("convbert", "SequenceClassification", {"num_groups": 1, "head_ratio": 4, "hidden_act": "relu"}),
        helpers.slow("modernbert", "SequenceClassification", {"classifier_pooling": "mean", **MODERN_BIASES}),
        helpers.slow("modernbert", "MaskedLM", {"decoder_bias": False, "global_attn_every_n_layers": 5}),
    ],
)
def test_a_familys_other_choices(transformers, tmp_path, family, head, changes):
    check_in_and_out(transformers, tmp_path, family, head, **changes)


@pytest.mark.parametrize(
    ("family", "changes", "phrase"),
    [
        ("bert", {"model_type": "gpt2"}, "'gpt2' model"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type=relative_key"),
        ("roberta", {"is_decoder": True}, "RoBERTa models with is_decoder=True"),
        ("distilbert", {"activation": "mish"}, "'mish' is not allowed"),
        ("mpnet", {"relative_attention_num_buckets": 64}, "relative_attention_num_buckets=64"),
        ("deberta-v2", {"conv_kernel_size": 3}, "conv_kernel_size=3"),
        ("deberta-v2", {"position_biased_input": True}, "position_biased_input=True"),
        ("deberta-v2", {"pos_att_type": "c2p"}, "pos_att_type=c2p"),
        ("deberta-v2", {"position_buckets": -1}, "position_buckets=-1"),
        ("deberta-v2", {"attention_head_size": 4}, "attention_head_size=4"),
        ("modernbert", {"mlp_bias": True}, "only some of"),
        ("modernbert", {"layer_types": ["sliding_attention"] * 3}, "global attention in other layers"),
        ("modernbert", {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "scaled rotary"),
        ("convbert", {"architectures": ["ConvBertForMultipleChoice"]}, "summary_type is 'last'"),
    ],
)
def test_what_we_cannot_compute_is_refused_by_name(transformers, tmp_path, family, changes, phrase):
    config_file = tiny_checkpoints.save(tmp_path, family) / "config.json"
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | changes))
    (tmp_path / "model.safetensors").unlink()  # the refusal must not need the weights
    with pytest.raises(bert_zoo.UserError, match=phrase):
        loading.open_model(str(tmp_path))


def test_electras_discriminator_opens_as_its_encoder(transformers, tmp_path, cli):
    source = tiny_checkpoints.save(tmp_path / "theirs", "electra", "PreTraining")
    _, states, _ = peers.their_outputs(*open_peer(transformers, source, None), TEXTS)
    assert peers.largest_gap(bert_zoo.load(source).embed(TEXTS, pooling="cls"), [row[0] for row in states]) < 2e-5
    assert "'discriminator_predictions'" in cli("convert", model=source, to="zoo", output=tmp_path / "ours").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "kind", "head"), [("modern", "pretrained", "MaskedLM"), ("convbert", "span", "QuestionAnswering")]
)
def test_an_encoder_trained_from_scratch_becomes_its_family(transformers, words, tmp_path, encoder, kind, head):
    source = helpers.random_model(tmp_path / "ours", words, kind, encoder)
    written = bert_zoo.convert(model=source, to="hf", output=tmp_path / "theirs")
    ids, _, logits = peers.their_outputs(*open_peer(transformers, written, head), TEXTS, SECONDS)
    stored = loading.open_model(str(source))
    batch = peers.our_inputs(stored, TEXTS, SECONDS)
    assert peers.unpadded_ids(batch) == ids
    assert peers.largest_gap(peers.our_head(stored)(batch)[1], logits) < 2e-5
    np.testing.assert_array_equal(bert_zoo.load(written).embed(TEXTS), bert_zoo.load(source).embed(TEXTS))
