"""Few-shot models, which fill a template's mask with label words. `sflm train` trains them."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.template import Formatter, Rows, slot_count
from bert_zoo.kinds.base import Kind, Tensors, unpadded
from bert_zoo.kinds.classification import Classification
from bert_zoo.kinds.regression import Regression
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.demonstrations import FilteringFormatter
from bert_zoo.models.embedder import SentenceEmbedder
from bert_zoo.models.prompt import PromptModel
from bert_zoo.store.stored_model import StoredModel

_EMBEDDER_PADDING = -1


def sentence_embedder(stored: StoredModel) -> SentenceEmbedder:
    """Loads the model by which a similarity filter tells how alike texts are."""
    backbone = Backbone(stored.card.encoder, will_be_loaded=True)
    stored.load_into(backbone, "encoder/", stored.lacks_pooler)
    return SentenceEmbedder(backbone, stored.card.tokenizer, stored.card.plain_template(pair=False))


class _Prompted(Kind):
    """Replaces another kind's head by a prompt. Reading, describing and scoring stay that kind's."""

    name = "prompt"
    takes_long_text = False

    def formatter(self, max_length: int) -> Formatter:
        formatter = super().formatter(max_length)
        if self.card.embedder is None:
            return formatter
        return FilteringFormatter(formatter, sentence_embedder(self.card.embedder))

    def build(self, backbone: Backbone, formatter: Formatter) -> HeadedModel:
        assert self.card.prompt is not None
        return PromptModel(backbone, self.card.prompt, formatter)

    def uses_pooler(self, backbone: Backbone) -> bool:
        return False

    def model_inputs(self, formatter: Formatter, rows: Rows) -> Batch:
        batch = dict(super().model_inputs(formatter, rows))
        if "embedder_ids" in rows:
            batch["embedder_ids"] = rows["embedder_ids"].to_tensor(_EMBEDDER_PADDING)
        return batch

    def outputs_from_ids(self, model: Any, inputs: Tensors, answer: Callable[[Rows], Tensors]) -> Tensors:
        """The ids hold the whole prompt, so the template's slots are wherever the mask token is."""
        assert self.card.template is not None
        rows = unpadded(inputs)
        is_slot = (rows["token_ids"] == self.card.tokenizer.special["mask"]).to_tensor()
        positions = tf.cast(tf.where(is_slot)[:, 1], tf.int32)
        rows["slots"] = tf.reshape(positions, [tf.shape(is_slot)[0], slot_count(self.card.template)])
        rows["in_text"] = tf.zeros_like(rows["token_ids"], tf.bool)  # only training reads it
        if "embedder_ids" in inputs:
            ids = inputs["embedder_ids"]
            rows["embedder_ids"] = tf.ragged.boolean_mask(ids, ids != _EMBEDDER_PADDING)
        return answer(rows)


class PromptClassification(_Prompted, Classification):
    """Each class has a label word, whose masked-LM logit is the class's."""


class PromptRegression(_Prompted, Regression):
    """Two label words stand for the lowest and the highest score, and their probabilities interpolate."""

    flag = None  # `finetune` trains no prompts

    def outputs(self, model: Any, rows: Rows) -> Tensors:
        assert self.card.prompt is not None
        logits = model.logits(rows)
        score = tf.reduce_sum(tf.nn.softmax(logits) * tuple(self.card.prompt.score_range), axis=1)
        return {"score": score, "logits": logits}
