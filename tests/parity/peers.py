"""The raw outputs of our heads and of `transformers`' on the same texts, for comparing."""

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter
from bert_zoo.models.classifier import Classifier
from bert_zoo.models.pretrainer import MaskedWordHead
from bert_zoo.models.span import SpanReader
from bert_zoo.models.tagger import Tagger


def our_inputs(stored, *columns, max_length=None):
    """The padded batch for one column of texts, or for two."""
    card = stored.card
    template = card.plain_template(len(columns) == 2)
    formatter = Formatter(card.tokenizer, template, max_length or card.encoder.max_position_embeddings)
    batch = batching.pad(formatter([tf.constant(column) for column in columns]))
    return {key: batch[key] for key in batching.INPUTS}


def our_head(stored):
    """A function from a batch to a list of each row's last hidden states, and a list of each row's logits."""
    backbone = Backbone(stored.card.encoder)
    stored.load_into(backbone, "encoder/", stored.lacks_pooler, quiet=True)

    def loaded(model, name):
        stored.load_into(model.head, f"{name}/", quiet=True)
        return model

    if stored.has("masked_lm"):
        words = MaskedWordHead(backbone.config)
        stored.load_into(words, "masked_lm/", quiet=True)
    elif stored.has("classifier"):
        model = loaded(Classifier(backbone, len(stored.card.labels)), "classifier")
    elif stored.has("span"):
        model = loaded(SpanReader(backbone, None), "span")
    elif stored.has("tagging"):
        model = loaded(Tagger(backbone, len(stored.card.labels)), "tagging")

    def run(batch):
        def unpadded(values):
            return [row[real] for row, real in zip(np.array(values), np.array(batch["padding_mask"]), strict=True)]

        states = unpadded(backbone(batch)["sequence_output"])
        if stored.has("masked_lm"):
            return states, [words(row, backbone.embeddings.words).numpy() for row in states]
        if stored.has("classifier"):
            return states, list(model(batch).numpy())
        if stored.has("span"):
            return states, unpadded(tf.transpose(model(batch), [0, 2, 1]))
        if stored.has("tagging"):
            return states, unpadded(model(batch))
        return states, states

    return run


def their_outputs(model, tokenizer, *columns, **options):
    """Each row's ids, last hidden states and logits. Rows run alone, as padding leaks into their ConvBERT."""
    import torch

    ids, states, logits = [], [], []
    for texts in zip(*columns, strict=True):
        inputs = tokenizer(*([text] for text in texts), return_tensors="pt", **options)
        with torch.no_grad():
            base_outputs = []
            hook = model.base_model.register_forward_hook(lambda _, __, output, kept=base_outputs: kept.append(output))
            if type(model).__name__.endswith("MultipleChoice"):
                outputs = model(**{key: value[None] for key, value in inputs.items()})
            else:
                outputs = model(**inputs)
            hook.remove()
        ids.append(inputs["input_ids"][0].tolist())
        states.append(base_outputs[0][0][0].numpy())
        if "start_logits" in outputs:
            logits.append(torch.stack([outputs.start_logits[0], outputs.end_logits[0]], -1).numpy())
        else:
            logits.append(outputs[0][0].numpy())
    return ids, states, logits


def unpadded_ids(batch):
    return tf.ragged.boolean_mask(batch["token_ids"], batch["padding_mask"]).to_list()


def largest_gap(ours, theirs):
    """The largest difference between two lists of arrays of the same shapes."""
    assert [np.shape(row) for row in ours] == [np.shape(row) for row in theirs]
    return max(np.abs(np.subtract(mine, other)).max() for mine, other in zip(ours, theirs, strict=True))
