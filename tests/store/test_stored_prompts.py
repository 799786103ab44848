"""A stored cross-encoder with named prompts, and a stored pipeline from before prompts had names."""

import json
import shutil

import pytest

import bert_zoo
from bert_zoo.store import loading
from tests import helpers

STORED = helpers.ROOT / "tests" / "store"


def test_a_stored_cross_encoder_scores_as_its_library_did():
    expected = json.loads((STORED / "version_7" / "expected.json").read_text())
    folder = STORED / "version_7" / "cross_encoder"
    answers = bert_zoo.load(folder).predict(*zip(*expected["pairs"], strict=True))
    assert [answer["score"] for answer in answers] == pytest.approx(expected["scores"], abs=1e-6)
    assert loading.open_model(str(folder)).card.named_prompts.texts == expected["prompts"]


def test_a_stored_prefix_is_converted_as_the_default_prompt(tmp_path):
    card = shutil.copytree(STORED / "version_5" / "sentences", tmp_path / "stored") / "zoo.json"
    card.write_text(card.read_text().replace('"prefix": ""', '"prefix": "it is "'))
    output = bert_zoo.convert(model=card.parent, to="hf", output=tmp_path / "hf")
    config = json.loads((output / "config_sentence_transformers.json").read_text())
    assert config["prompts"][config["default_prompt_name"]] == "it is "
