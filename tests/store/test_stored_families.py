"""Model folders of format version 2, data folders of version 3, and the small formats that came with them."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo import Backbone, Preprocessor  # noqa: F401  (what Keras needs to open the file)
from tests import helpers

STORED = helpers.ROOT / "tests" / "store" / "version_5"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    return tmp_path / "stored"


@pytest.mark.parametrize("family", EXPECTED["probabilities"])
def test_a_stored_classifier_of_each_family_still_opens(family):
    (answer,) = bert_zoo.load(STORED / family).predict([EXPECTED["text"]])
    assert answer["probabilities"] == pytest.approx(EXPECTED["probabilities"][family], abs=1e-5)


def test_a_stored_sentence_model_keeps_its_pipeline():
    (vector,) = bert_zoo.load(STORED / "sentences").embed([EXPECTED["text"]])
    np.testing.assert_allclose(vector, EXPECTED["embedding"], atol=1e-5)


def test_a_stored_keras_file_keeps_its_preprocessor():
    (vector,) = keras.saving.load_model(STORED / "from_text.keras")(tf.constant([EXPECTED["text"]]))
    np.testing.assert_allclose(vector, EXPECTED["keras_output"], atol=1e-5)


def test_a_stored_vocabulary_keeps_its_casing(stored, cli):
    result = cli("data", input="corpus.txt", vocab="cased.txt", lower_case=True, output="lowered")
    assert "--lower_case overrides cased.txt, which says that it is cased" in result.err


def test_a_stored_run_resumes_and_its_list_of_files_is_read(stored, cli):
    flags = {"model": "xlm-roberta", "data": "records", "batch_size": 2, "output": "run"}
    assert "after step 1" in cli("pretrain", steps=2, **flags).err
    assert cli("pretrain", steps=0, overwrite=True, **flags).status == 0
    assert not (stored / "run" / "checkpoints" / "ckpt-1.index").exists()
