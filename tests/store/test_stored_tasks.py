"""A stored tagger, a model with windows and a temperature, and a run of `distill`."""

import json
import shutil

import pytest

import bert_zoo
from tests import helpers

STORED = helpers.ROOT / "tests" / "store" / "version_6"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", ["windows", "student"])
def test_a_stored_classifier_keeps_its_windows_and_its_temperature(name):
    (answer,) = bert_zoo.load(STORED / name).predict([EXPECTED["text"]])
    assert answer["probabilities"] == pytest.approx(EXPECTED["answers"][name]["probabilities"], abs=1e-6)


def test_a_stored_tagger_finds_the_same_entities():
    (answer,) = bert_zoo.load(STORED / "tagger").predict([EXPECTED["text"]])
    assert answer["entities"]
    assert answer["entities"] == [
        pytest.approx(entity, abs=1e-5) for entity in EXPECTED["answers"]["tagger"]["entities"]
    ]


def test_a_stored_distillation_goes_on_from_the_teachers_stored_answers(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.delattr("bert_zoo.workflows.distill.teacher_outputs._write")
    assert "after step 1" in cli("distill", model="windows", input="rows.csv", steps=2, output="student").err
