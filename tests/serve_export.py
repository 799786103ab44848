"""Answers [export folder, inputs, signature] requests as a server does: in C++, with no Python TensorFlow.

Where `inputs` is a list of requests, they are answered together, as under the server's --enable_batching.
In place of a signature, `warm_up` replays the export's own requests, and `loader` says what has loaded it.
"""

import base64
import functools
import itertools
import json
import struct
import sys
from pathlib import Path

import c_loader
import numpy as np
from tensorflow_serving.apis import prediction_log_pb2

if "--no-text-ops" not in sys.argv:
    c_loader.load_text_ops("_normalize_ops.so", "_wordpiece_tokenizer.so", "_sentencepiece_tokenizer.so")

load = functools.cache(c_loader.SavedModel)


def records(path):
    """Each record of a TFRecord file stands between its length and a checksum of that, and its own checksum."""
    with open(path, "rb") as file:
        while header := file.read(12):
            (length,) = struct.unpack("<Q4x", header)
            yield file.read(length + 4)[:length]


def as_array(tensor):
    dtype, shape = c_loader.NUMPY_TYPES[tensor.dtype], [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
    return np.array([*tensor.string_val, *tensor.int_val], dtype).reshape(shape)


def warm_up(folder):
    """The answer to each of the export's warm-up requests, by signature."""
    answers = {}
    for record in records(f"{folder}/assets.extra/tf_serving_warmup_requests"):
        request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
        inputs = {key: as_array(value) for key, value in request.inputs.items()}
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
    return "pad_variable_length_inputs: true" in Path(folder, "assets.extra/batching_params.pbtxt").read_text()


def as_inputs(folder, request, name):
    """Ids can be asked for by text."""
    if "token_ids" in load(folder).signatures[name].inputs and "text" in request:
        return {key: value for key, value in answer(folder, request, "tokenize").items() if key != "owner"}
    return request


def answer(folder, inputs, name="serving_default"):
    try:
        model = load(folder)
    except c_loader.Failure as error:
        return {"error": str(error)}
    if name == "loader":
        return {"version": c_loader.version(), "modules": [name for name, module in sys.modules.items() if module]}
    if name == "warm_up":
        return warm_up(folder)
    if isinstance(inputs, list):
        return batched(folder, inputs, name)
    inputs = as_inputs(folder, inputs, name)
    # As in the "inputs" form of a REST request, a key that the signature lacks is dropped.
    outputs = model.run(name, {key: inputs[key] for key in model.signatures[name].inputs if key in inputs})
    return {key: value.tolist() for key, value in outputs.items()}


def decode_bytes(value):
    return base64.b64decode(value["b64"]) if "b64" in value else value


requests = json.load(sys.stdin, object_hook=decode_bytes)
json.dump([answer(*request) for request in requests], sys.stdout, default=bytes.decode)
