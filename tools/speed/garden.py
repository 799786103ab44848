"""The Model Garden's BERT, with its own AdamW, which clips and uses TensorFlow's fused kernel."""

import importlib.metadata
from collections.abc import Callable
from typing import Any

from tools.speed import tf_peer  # isort: skip  (it sets the process up before TensorFlow loads)

import tensorflow as tf
import tf_keras
from official.modeling.optimization.legacy_adamw import AdamWeightDecay
from official.nlp.modeling import layers, models, networks

from tools.speed.worker import SIZES, Job, Ready


def _encoder(job: Job) -> Any:
    tf_keras.mixed_precision.set_global_policy({"bfloat16": "mixed_bfloat16"}.get(job["precision"], "float32"))
    sizes = (SIZES[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"))
    return networks.BertEncoderV2(job["vocab_size"], *sizes, inner_dim=SIZES["intermediate_size"])


def _inputs(batch: Any) -> dict[str, tf.Tensor]:
    names = {"input_word_ids": "token_ids", "input_mask": "padding_mask", "input_type_ids": "segment_ids"}
    return {theirs: batch[ours] for theirs, ours in names.items()}


def _errors(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))


def _training(job: Job, model: Any, loss: Callable[[Any], tf.Tensor]) -> Ready:
    optimizer = AdamWeightDecay(1e-5, weight_decay_rate=0.01, exclude_from_weight_decay=["norm", "bias"])

    def step(batch: Any) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss(batch)
        gradients = tape.gradient(value, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return value

    return tf_peer.training(job, step, f"tf-models-official {importlib.metadata.version('tf-models-official')}")


def finetune(job: Job) -> Ready:
    model = models.BertClassifier(_encoder(job), job["classes"])

    def loss(batch: Any) -> tf.Tensor:
        return tf.reduce_mean(_errors(batch["labels"], model(_inputs(batch), training=True)))

    return _training(job, model, loss)


def pretrain(job: Job) -> Ready:
    head = layers.ClassificationHead(SIZES["hidden_size"], 2, name="order")
    model = models.BertPretrainerV2(_encoder(job), mlm_activation="gelu", classification_heads=[head])

    def loss(batch: Any) -> tf.Tensor:
        outputs = model(_inputs(batch) | {"masked_lm_positions": batch["masked_positions"]}, training=True)
        weights = batch["masked_weights"] / tf.reduce_sum(batch["masked_weights"])
        words = tf.reduce_sum(weights * _errors(batch["masked_ids"], outputs["mlm_logits"]))
        return words + tf.reduce_mean(_errors(batch["is_random"], outputs["order"]))

    return _training(job, model, loss)


def serve(job: Job) -> Ready:
    model = models.BertClassifier(_encoder(job), job["classes"])
    tokenizer = layers.FastWordpieceBertTokenizer(vocab_file=job["vocab"], lower_case=True)
    return tf_peer.serving(job, lambda texts: tokenizer(texts).merge_dims(1, 2), lambda batch: model(_inputs(batch)))
