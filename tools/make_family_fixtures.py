"""Stores tiny models of the checkpoint families: `python -m tools.make_family_fixtures tests/store/version_N`.

It also stores a sentence-transformers model, a SentencePiece data folder, a learned vocabulary with its casing, a
finished run with its list of files, and a `.keras` file with a preprocessor. It needs the extra `parity`.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import keras
import tensorflow as tf

import bert_zoo
from tests.parity import tiny_checkpoints

FAMILIES = ("xlm-roberta", "distilbert", "mpnet", "modernbert", "electra", "convbert")
TEXT = "The cat is a fig, 猫 plums"


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    os.chdir(folder)  # stored settings hold paths as they were given
    Path("corpus.txt").write_text("\n".join(tiny_checkpoints.CORPUS) + "\n\nThe owl\nThe fox\n")
    expected = {
        "text": TEXT,
        "probabilities": {family: _write_classifier(family) for family in FAMILIES},
        "embedding": _write_sentence_model(),
        "keras_output": _write_keras_file(),
    }
    Path("expected.json").write_text(json.dumps(expected, indent=2, ensure_ascii=False) + "\n")
    bert_zoo.data(input="corpus.txt", vocab="xlm-roberta", max_length=16, output="records")
    bert_zoo.vocab(input="corpus.txt", size=100, lower_case=False, output="cased.txt")
    bert_zoo.pretrain(model="xlm-roberta", data="records", steps=1, batch_size=2, output="run")
    shutil.rmtree("run/tensorboard")


def _write_classifier(family: str) -> dict[str, float]:
    """Stores a classifier of the family in our format, and returns its probabilities for `TEXT`."""
    tiny_checkpoints.save(Path("source"), family, "SequenceClassification")
    bert_zoo.convert(model="source", to="zoo", output=family)
    shutil.rmtree("source")
    return bert_zoo.load(family).predict([TEXT])[0]["probabilities"]


def _write_sentence_model() -> list[float]:
    """Stores a model with pooling, a dense layer and normalisation, and returns its own library's vector."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    encoder = modules.Transformer(str(tiny_checkpoints.save(Path("encoder"), "bert", None)))
    steps = [encoder, modules.Pooling(16, "max"), modules.Dense(16, 4), modules.Normalize()]
    peer = SentenceTransformer(modules=steps)
    peer.save("source", create_model_card=False)
    bert_zoo.convert(model="source", to="zoo", output="sentences")
    vector = peer.encode(TEXT).tolist()
    for name in ("encoder", "source"):
        shutil.rmtree(name)
    return vector


def _write_keras_file() -> list[float]:
    """Stores a user's model from strings to a vector, and returns that vector for `TEXT`."""
    base = bert_zoo.load("modernbert")
    text = keras.Input((), dtype="string")
    model = keras.Model(text, base.backbone(base.preprocessor(text))["pooled_output"])
    model.save("from_text.keras")
    return model(tf.constant([TEXT]))[0].numpy().tolist()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
