"""Answers [export folder, inputs, signature] requests as a server does: in graph mode, with no Keras.

Where `inputs` is a list of requests, they are answered together, as under the server's --enable_batching.
"""

import base64
import functools
import importlib.util
import itertools
import json
import sys
from pathlib import Path

import numpy as np

TEXT_OPS = Path(importlib.util.find_spec("tensorflow_text").origin).parent / "python" / "ops"
for banned in ("bert_zoo", "sflm_tf", "keras", "tf_keras", "keras_hub", "keras_nlp", "tensorflow_text"):
    sys.modules[banned] = None

import tensorflow as tf  # noqa: E402
from tensorflow_serving.apis import prediction_log_pb2  # noqa: E402

if "--no-text-ops" not in sys.argv:
    for library in ("_normalize_ops.so", "_wordpiece_tokenizer.so", "_sentencepiece_tokenizer.so"):
        tf.load_op_library(str(TEXT_OPS / library))


@functools.cache
def load(folder):
    runtime = tf.compat.v1.Session(graph=tf.Graph())
    with runtime.graph.as_default():
        return runtime, tf.compat.v1.saved_model.load(runtime, ["serve"], folder).signature_def


def warm_up(folder):
    """The answer to each of the export's warm-up requests, by signature."""
    answers = {}
    for record in tf.data.TFRecordDataset(f"{folder}/assets.extra/tf_serving_warmup_requests").as_numpy_iterator():
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {key: tf.make_ndarray(value) for key, value in request.inputs.items()}
        answers[request.model_spec.signature_name] = batched(folder, [inputs], request.model_spec.signature_name)
    return answers


def batched(folder, requests, name):
    """Merges requests as the server's batching does, and gives each its own rows of the answer."""
    requests = [as_inputs(folder, request, name) for request in requests]
    merged = {}
    for key in requests[0]:
        arrays = [np.array(request[key], dtype=object) for request in requests]
        if arrays[0].ndim == 2:  # the server pads with a tensor's first element
            width = max(array.shape[1] for array in arrays)
            if not pads(folder) and any(array.shape[1] < width for array in arrays):
                return {"error": f"{key} has different shapes, and padding is turned off"}
            arrays = [[[*row, *[array[0, 0]] * (width - len(row))] for row in array] for array in arrays]
        merged[key] = [row for array in arrays for row in array]
    outputs = answer(folder, merged, name)
    ends = np.cumsum([len(next(iter(request.values()))) for request in requests])
    if any(len(rows) != ends[-1] for rows in outputs.values()):
        return {"error": "the answer's rows are not the requests'"}
    return [{key: rows[start:end] for key, rows in outputs.items()} for start, end in itertools.pairwise([0, *ends])]


def pads(folder):
    return "pad_variable_length_inputs: true" in Path(folder, "assets.extra/batching.config").read_text()


def as_inputs(folder, request, name):
    """Ids can be asked for by text."""
    _, signatures = load(folder)
    if "token_ids" in signatures[name].inputs and "text" in request:
        return {key: value for key, value in answer(folder, request, "tokenize").items() if key != "owner"}
    return request


def answer(folder, inputs, name="serving_default"):
    try:
        runtime, signatures = load(folder)
    except tf.errors.NotFoundError as error:
        return {"error": error.message}
    if name == "warm_up":
        return warm_up(folder)
    if isinstance(inputs, list):
        return batched(folder, inputs, name)
    inputs = as_inputs(folder, inputs, name)
    # As in the "inputs" form of a REST request, a key that the signature lacks is dropped.
    feeds = {tensor.name: inputs[key] for key, tensor in signatures[name].inputs.items() if key in inputs}
    outputs = runtime.run({key: tensor.name for key, tensor in signatures[name].outputs.items()}, feeds)
    return {key: value.tolist() for key, value in outputs.items()}


def decode_bytes(value):
    return base64.b64decode(value["b64"]) if "b64" in value else value


requests = json.load(sys.stdin, object_hook=decode_bytes)
json.dump([answer(*request) for request in requests], sys.stdout, default=bytes.decode)
