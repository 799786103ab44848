import dataclasses

import numpy as np
import pytest

from bert_zoo.store import loading, model_folder
from bert_zoo.store.sentence_pipeline import DenseLayer, NamedPrompts, SentencePipeline
from tests import helpers


@pytest.fixture(scope="session")
def embedder(words, tmp_path_factory):
    """A sentence-transformers model with a dense layer and prompts, which is stored in our format."""
    folder = tmp_path_factory.mktemp("embedder")
    stored = loading.open_model(
        str(helpers.random_model(folder / "bare", words, "pretrained", num_hidden_layers=1, **helpers.NO_DROPOUT))
    )
    dense = DenseLayer(inputs=32, units=12, bias=False)
    card = dataclasses.replace(
        stored.card,
        sentence=SentencePipeline(max_length=24, pooling=("cls", "mean"), dense=(dense,), normalize=True),
        named_prompts=NamedPrompts(texts={"query": "it is ", "passage": "fruit ", "other": "the "}),
    )
    kernel = np.random.default_rng(0).normal(0, 0.1, (32, 12)).astype(np.float32)
    tensors = {name: read for name, read in stored.tensors.items() if name.startswith("encoder/")}
    model = dataclasses.replace(stored, card=card, tensors=tensors | {"sentence/dense_0/kernel": lambda: kernel})
    model_folder.copy(folder / "model", model)
    return folder / "model"


@pytest.fixture(scope="session")
def reranker(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("reranker"), words, "regression", num_hidden_layers=1)
