"""BERT and RoBERTa against PyTorch `transformers`, layer by layer, with real weights and with random ones."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.settings.commands import FileSettings
from bert_zoo.store import loading
from tests import helpers

torch = pytest.importorskip("torch")

MODELS = {
    "google/bert_uncased_L-2_H-128_A-2": ("glue/MRPC/dev.tsv", "3", "4"),
    "google-bert/bert-base-chinese": ("clue/ocnli/dev.json", "sentence1", "sentence2"),
    "distilbert/distilroberta-base": ("glue/MRPC/dev.tsv", "3", "4"),
}


def real_texts(real, name, count):
    path, text, pair = MODELS[name]
    columns = FileSettings(text_column=text, pair_column=pair, header=True)
    rows = itertools.islice(ExampleFile(str(real / "data" / path), columns, labelled=False), count)
    return [list(column) for column in zip(*(row.texts for row in rows), strict=True)]


def largest_gaps(source, peer, peer_inputs, inputs):
    """The largest differences in any layer's hidden states and in the masked-LM logits."""
    stored = loading.open_model(str(source))
    model = Pretrainer(Backbone(stored.card.encoder))
    stored.load_into(model, may_be_fresh=lambda name: name.startswith(("next_sentence", "encoder/pooler")))
    with torch.no_grad():
        theirs = peer.eval()(**peer_inputs, output_hidden_states=True)
    mask = np.array(inputs["padding_mask"])
    layers = zip(model.backbone.layer_outputs(inputs), theirs.hidden_states[1:], strict=True)
    positions = tf.broadcast_to(tf.range(mask.shape[1]), mask.shape)
    logits = model(inputs | {"masked_positions": positions, "masked_weights": mask.astype(np.float32)})["masked_lm"]
    hidden = max(np.abs(ours.numpy() - layer.numpy())[mask].max() for ours, layer in layers)
    return hidden, np.abs(logits.numpy() - theirs.logits.numpy()[mask]).max()


@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        helpers.slow("distilbert/distilroberta-base"),
        helpers.exhaustive("google-bert/bert-base-chinese"),
    ],
)
def test_real_weights_on_real_sentences(hub, real, transformers, name):
    ours, tokenizer = bert_zoo.load(f"hf://{name}"), transformers.AutoTokenizer.from_pretrained(name)
    peer = transformers.AutoModelForMaskedLM.from_pretrained(name)
    first, second = real_texts(real, name, 4)
    for texts in ([first], [first, second]):
        inputs, peer_inputs = ours.tokenize(*texts), tokenizer(*texts, padding=True, return_tensors="pt")
        mask = peer_inputs["attention_mask"].numpy() > 0
        assert inputs["token_ids"].numpy()[mask].tolist() == peer_inputs["input_ids"].numpy()[mask].tolist()
        hidden, logits = largest_gaps(f"hf://{name}", peer, peer_inputs, inputs)
        print(f"{name}: hidden states {hidden:.1e}, logits {logits:.1e}")
        assert max(hidden, logits) < 1e-3
    with torch.no_grad():
        last = peer.base_model(**peer_inputs).last_hidden_state.numpy()
    mean = (last * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
    np.testing.assert_allclose(ours.embed(first, second), mean, atol=1e-3)
    np.testing.assert_allclose(ours.embed(first, second, pooling="cls"), last[:, 0], atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_token_ids_on_real_text(hub, real, transformers, name):
    texts = [text for source in MODELS for column in real_texts(real, source, 400) for text in column]
    texts += (real / "data" / "corpus" / "en" / "wiki_00.txt").read_text().split("\n")[:2000]
    texts += helpers.AWKWARD
    peer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)
    assert loading.open_tokenizer(f"hf://{name}")(texts).to_list() == peer(texts, add_special_tokens=False).input_ids


@pytest.mark.parametrize("form", ["whole", "sharded", "bfloat16"])
def test_a_folder_from_save_pretrained(transformers, sample, tmp_path, form):
    torch.manual_seed(0)
    settings = transformers.BertConfig(vocab_size=30, initializer_range=0.3, hidden_act="gelu_new", **helpers.TINY)
    peer = transformers.BertForMaskedLM(settings)  # it has no pooler
    peer.to(torch.bfloat16 if form == "bfloat16" else torch.float32)
    peer.save_pretrained(tmp_path, max_shard_size="8KB" if form == "sharded" else "1GB")
    tokens = (sample / "vocab.txt").read_text().split()
    tokenizer = transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}, do_lower_case=False)
    tokenizer.save_pretrained(tmp_path)
    texts = ["the Cat .", "figs"]
    inputs, peer_inputs = (bert_zoo.load(tmp_path).tokenize(texts), tokenizer(texts, padding=True, return_tensors="pt"))
    assert inputs["token_ids"].numpy().tolist() == peer_inputs["input_ids"].tolist()
    assert max(largest_gaps(tmp_path, peer.float(), peer_inputs, inputs)) < 1e-4
