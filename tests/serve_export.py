"""Reads [export folder, inputs] requests, and answers them through the graph-mode loader, as a server does."""

import json
import sys

for banned in ("bert_zoo", "sflm_tf", "keras_hub", "keras_nlp"):
    sys.modules[banned] = None

import tensorflow as tf  # noqa: E402
import tensorflow_text  # noqa: E402, F401

answers = []
for folder, inputs in json.load(sys.stdin):
    with tf.compat.v1.Session(graph=tf.Graph()) as runtime:
        signature = tf.compat.v1.saved_model.load(runtime, ["serve"], folder).signature_def["serving_default"]
        assert set(signature.inputs) == set(inputs)
        feeds = {signature.inputs[name].name: [text.encode() for text in inputs[name]] for name in inputs}
        outputs = runtime.run({name: tensor.name for name, tensor in signature.outputs.items()}, feeds)
        answers.append({name: value.tolist() for name, value in outputs.items()})
json.dump(answers, sys.stdout, default=bytes.decode)
