"""Writes a cross-encoder with prompts, and its library's scores: `python -m tools.make_prompt_fixtures FOLDER`.

Tests open it as it was stored, so the folder must be new.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import sentence_transformers

import bert_zoo
from tests.parity import tiny_checkpoints

_PAIRS = [("cat is a fig", "it is the owl"), ("plums", "lime")]
_SIZES = {"hidden_size": 8, "intermediate_size": 4, "num_hidden_layers": 1, "max_position_embeddings": 16}


def write_all(scratch: Path) -> None:
    """Writes into the current folder."""
    plain = tiny_checkpoints.save(scratch / "plain", "bert", "SequenceClassification", id2label={0: "score"}, **_SIZES)
    prompts = {"query": "the fruit ", "other": "apple "}
    peer = sentence_transformers.CrossEncoder(str(plain), prompts=prompts, default_prompt_name="query")
    peer.save(str(scratch / "theirs"), create_model_card=False)
    bert_zoo.convert(model=scratch / "theirs", to="zoo", output="cross_encoder")
    expected = {"pairs": _PAIRS, "prompts": prompts, "scores": peer.predict(_PAIRS).tolist()}
    Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    with contextlib.chdir(folder), tempfile.TemporaryDirectory() as temporary:
        write_all(Path(temporary))
