"""Every kind and every family in int8, through the C loader that a server uses, and through `bert_zoo.load`.

The heads and the encoders share no code that rounding touches. So each kind is paired with one family, and every one
of both is exported once. tests/kinds/ and test_foreign_models.py take them through the same loader in float32.
"""

import dataclasses
import itertools
import os
from typing import NamedTuple

import numpy as np
import pytest

import bert_zoo
from bert_zoo import kinds
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting.cloze import Prompt
from bert_zoo.formatting.template import Piece
from bert_zoo.store import loading, model_folder
from bert_zoo.store.families import registry
from tests import helpers

pytestmark = pytest.mark.slow

TEXTS, SECOND_TEXTS = helpers.AWKWARD, helpers.AWKWARD[::-1]
CHOICES = [["fig", "cat 猫", "owl"][: 2 + index % 2] for index in range(len(TEXTS))]
ALL_KINDS = (*kinds.KINDS, None)  # None is a model with no head
FAMILY_OF_KIND = dict(zip(ALL_KINDS, itertools.cycle(registry.FAMILIES)))


def card_fields(kind, card):
    """A new kind needs an entry here."""
    single, pair = card.plain_template(pair=False), card.plain_template(pair=True)
    prompted = {"kind": "prompt", "template": (Piece("cls"), Piece("text"), Piece("mask"), Piece("sep"))}
    words = {"words": ("a", "b"), "word_ids": ((7,), (9,))}
    return {
        kinds.Tagging: {"kind": "tagger", "labels": ("O", "B-X", "I-X"), "template": single},
        kinds.Classification: helpers.KINDS["classifier"] | {"template": single},
        kinds.Regression: helpers.KINDS["regression"] | {"template": pair},
        kinds.MultiLabel: helpers.KINDS["multi_label"] | {"template": single},
        kinds.NamedScores: {"kind": "scores", "labels": ("a", "b"), "template": single},
        kinds.PromptClassification: prompted | {"labels": ("a", "b"), "prompt": Prompt(**words)},
        kinds.PromptRegression: prompted | {"prompt": Prompt(**words, score_range=(0.0, 1.0))},
        kinds.Span: helpers.KINDS["span"] | {"template": pair},
        kinds.QuestionChoice: helpers.KINDS["question"] | {"template": pair},
        kinds.BlankChoice: helpers.KINDS["blank"] | {"template": pair},
    }[kind]


def with_head(start, kind, folder):
    card = loading.open_model(str(start)).card.bare()
    card = dataclasses.replace(card, max_length=32, **card_fields(kind, card))
    assert type(kinds.of(card)) is kind
    model = kind(card).build(Backbone(card.encoder), kind(card).formatter(32))
    model_folder.write(folder, card, helpers.randomize(model))
    return folder


class Case(NamedTuple):
    model: bert_zoo.Model
    export: bert_zoo.Model
    request: dict

    def answers(self, model):
        if "embedding" in self.request:
            return [{"embedding": vector} for vector in model.embed(TEXTS).tolist()]
        choices = CHOICES if "choices" in self.request else None
        return model.predict(TEXTS, self.request.get("text_pair"), choices=choices)


@pytest.fixture(scope="module")
def cases(transformers, tmp_path_factory):
    """By kind: the model, its export, and what a server with oneDNN answers."""
    from tests.parity import tiny_checkpoints

    root, found = tmp_path_factory.mktemp("int8"), {}
    for number, (kind, family) in enumerate(FAMILY_OF_KIND.items()):
        blocks = 2 if family == "modernbert" else 1  # only its second block attends locally
        folder = tiny_checkpoints.save(root / str(number), family, num_hidden_layers=blocks)
        request = {"text": TEXTS} if kind else {"text": TEXTS, "embedding": True}  # a server drops the unknown key
        if kind in (kinds.Regression, kinds.Span, kinds.QuestionChoice, kinds.BlankChoice):
            request["text_pair"] = SECOND_TEXTS
        if kind and kind.takes_choices:
            request["choices"] = [[*choices, ""][:3] for choices in CHOICES]
        model = bert_zoo.load(with_head(folder, kind, root / f"{number}_head") if kind else folder)
        export = model.export(root / "serving", quantize="int8", signatures="text")
        found[kind] = Case(model, bert_zoo.load(export), request)
    requests = [(os.fspath(case.export), case.request) for case in found.values()]
    served = helpers.serve(requests, environment={"TF_ENABLE_ONEDNN_OPTS": "1"})
    return {kind: (case, answer) for (kind, case), answer in zip(found.items(), served, strict=True)}


def numbers(value):
    """Every float in an answer, in order."""
    if isinstance(value, dict | list):
        return [each for part in (value.values() if isinstance(value, dict) else value) for each in numbers(part)]
    return [value] if isinstance(value, float) else []


def test_no_family_is_left_out():
    assert set(FAMILY_OF_KIND.values()) == set(registry.FAMILIES)


@pytest.mark.parametrize("kind", ALL_KINDS, ids=lambda kind: f"{getattr(kind, '__name__', '')}-{FAMILY_OF_KIND[kind]}")
def test_the_server_answers_as_the_loaded_export_and_about_as_the_model(cases, kind):
    case, served = cases[kind]
    rounded, exact = case.answers(case.export), case.answers(case.model)
    helpers.assert_served(served, rounded)
    assert [list(answer) for answer in rounded] == [list(answer) for answer in exact]
    # Rounding may tip a tag, and so change the number of a row's entities.
    pairs = [
        pair for pair in zip(map(numbers, rounded), map(numbers, exact), strict=True) if len(pair[0]) == len(pair[1])
    ]
    assert len(pairs) >= len(TEXTS) - 2
    ours, theirs = (np.concatenate(side) for side in zip(*pairs, strict=True))
    assert 0 < np.abs(ours - theirs).max() < 0.1 * max(1, np.abs(theirs).max())
