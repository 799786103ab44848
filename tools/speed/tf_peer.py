"""What KerasHub and the Model Garden share: our process settings, and batches padded no more than they must be."""

from collections.abc import Callable
from typing import Any

from bert_zoo import tf_startup
from tools.speed import worker
from tools.speed.worker import Job, Ready

with tf_startup.starting():
    import tensorflow as tf

_XLA_MULTIPLE = 8  # lengths are rounded up to this, since XLA compiles anew for each
_BY_TOKEN = ("token_ids", "segment_ids", "padding_mask")
_CLS, _SEP = 101, 102
_MAX_LENGTH = 128


def training(job: Job, train_step: Callable[[dict[str, tf.Tensor]], tf.Tensor], versions: str) -> Ready:
    """Runs a peer's `train_step`, in a graph, over the batches that our pipeline made."""
    multiple = _XLA_MULTIPLE if job["xla"] else 1
    batches = []
    for arrays in worker.batches(job):
        padded = {key: worker.padded(arrays[key], multiple).astype("int32") for key in _BY_TOKEN}
        batches.append({key: tf.constant(value) for key, value in (arrays | padded).items()})
    # The batch size is fixed, and the length is not.
    specs = {key: tf.TensorSpec([len(value), None][: value.ndim], value.dtype) for key, value in batches[0].items()}
    step = tf.function(train_step, input_signature=[specs], jit_compile=job["xla"])
    return Ready(lambda index: step(batches[index]).numpy(), lambda: {"versions": f"{versions}, TF {tf.__version__}"})


def serving(job: Job, tokenize: Callable[[tf.Tensor], Any], logits: Callable[[dict[str, tf.Tensor]], Any]) -> Ready:
    """Answers raw texts with a peer's tokenizer and classifier, in one graph."""
    specs = dict.fromkeys(_BY_TOKEN, tf.TensorSpec([None, None], tf.int32))
    model = tf.function(lambda batch: tf.nn.softmax(logits(batch)), input_signature=[specs], jit_compile=job["xla"])
    multiple = _XLA_MULTIPLE if job["xla"] else 1
    requests = worker.requests(job)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def answer(texts: tf.Tensor) -> tf.Tensor:
        ones = tf.ones([tf.size(texts), 1], tf.int32)
        text_ids = tf.cast(tokenize(texts), tf.int32)[:, : _MAX_LENGTH - 2]
        ids = tf.concat([_CLS * ones, text_ids, _SEP * ones], axis=1).to_tensor()
        ids = tf.pad(ids, [[0, 0], [0, -tf.shape(ids)[1] % multiple]])
        return model({"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": tf.minimum(ids, 1)})

    return Ready(lambda index: answer(tf.constant(requests[index])).numpy())
