"""Writes a tagger, a calibrated model of long texts and its student: `python -m tools.make_task_fixtures FOLDER`.

Tests open them as they were stored, so the folder must be new.
"""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import bert_zoo

_TEXT = "a b c a a b b c c a b a c"
_SIZES = {"hidden_size": 4, "num_attention_heads": 2, "intermediate_size": 4, "max_position_embeddings": 8}


def write_all() -> None:
    """Writes into the current folder, so that the stored settings hold no path of this machine."""
    Path("vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]) + "\n")
    Path("tagged.conll").write_text("a B-X\nb I-X\nc O\n")
    Path("rows.csv").write_text("text,label\n" + "".join(f"{'a ' * count}c,{count % 2}\n" for count in range(24)))
    start: dict[str, Any] = {"encoder": "origin", "set": _SIZES | {"num_hidden_layers": 1}, "vocab": "vocab.txt"}
    models = {
        "tagger": bert_zoo.finetune(**start, tagging=True, train="tagged.conll", steps=1, output="tagger"),
        "windows": bert_zoo.finetune(
            **start, train="rows.csv", dev="rows.csv", long_text="windows", steps=1, output="windows"
        ),
        "student": bert_zoo.distill(model="windows", input="rows.csv", steps=1, output="student"),
    }
    answers = {name: model.predict([_TEXT])[0] for name, model in models.items()}
    Path("expected.json").write_text(json.dumps({"text": _TEXT, "answers": answers}, indent=2) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        write_all()
