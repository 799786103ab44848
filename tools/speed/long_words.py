"""Times a model's export on 1 MB of text with no spaces, or with hardly any.

python -m tools.speed.long_words --model=hf://distilbert/distilroberta-base

The export is opened as TF Serving opens it, through the graph-mode loader, and cuts its texts at 128 tokens.
"""

import random
import string
import tempfile
import time

import tensorflow as tf
from absl import app, flags

import bert_zoo

_MODEL = flags.DEFINE_string("model", "hf://distilbert/distilroberta-base", "A model that takes single texts.")


def awkward_texts() -> dict[str, str]:
    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=1_000_000))
    words = [letters[start : start + 1000] for start in range(0, len(letters), 1000)]
    return {"warm-up": "a", "one word": letters, "1,000 words": " ".join(words)}


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export = bert_zoo.export(model=_MODEL.value, max_length=128, output=folder)
        with tf.compat.v1.Session(graph=tf.Graph()) as server:
            signature = tf.compat.v1.saved_model.load(server, ["serve"], str(export)).signature_def["serving_default"]
            outputs = [output.name for output in signature.outputs.values()]
            for name, text in awkward_texts().items():
                started = time.perf_counter()
                server.run(outputs, {signature.inputs["text"].name: [text]})
                print(f"{name}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    app.run(main)
