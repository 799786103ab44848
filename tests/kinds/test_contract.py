"""Takes every registered kind through train, predict, evaluate, reload and export.

A new kind needs one entry in `recipes`. The exports are answered in a new process, as a server would answer them.
"""

import dataclasses
import os
import re
import shutil
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo import kinds
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.store import loading, model_folder
from tests import helpers

TEXTS, SECOND_TEXTS = helpers.AWKWARD, helpers.AWKWARD[::-1]
CHOICES = [["fig", "cat 猫", "owl"][: 2 + index % 2] for index in range(len(TEXTS))]
SCORE_TASK = """
files: {train: pairs.csv, dev: pairs.csv}
texts: [text, text_pair]
label: label
score_range: [0, 1]
metrics: [pearson]
prompt: {template: "{text} {mask} {text_pair}", words: [cat, fig]}
"""
# Each of these is a near relative of a kind that the quick tests take, or has quick tests in tests/sflm.
SLOW_KINDS = (kinds.NamedScores, kinds.PromptClassification, kinds.PromptRegression, kinds.BlankChoice)
KINDS_TO_RUN = [kind for kind in kinds.KINDS if kind not in SLOW_KINDS or os.environ.get("BERT_ZOO_TEST_SLOW")]


def for_each(some_kinds):
    cases = [helpers.slow(kind) if kind in SLOW_KINDS else kind for kind in some_kinds]
    return pytest.mark.parametrize("kind", cases, ids=lambda kind: kind.__name__)


class Recipe(NamedTuple):
    train: object  # the public function that trains the kind
    keywords: dict
    dev: dict  # the keywords with which `evaluate` scores the same dev rows


def train_named_scores(output, **keywords):
    """Such a model only ever comes from another library. Its head has the shape of a classifier's."""
    stored = loading.open_model(os.fspath(bert_zoo.finetune(**keywords, output=output / "classifier")))
    model_folder.copy(output, dataclasses.replace(stored, card=dataclasses.replace(stored.card, kind="scores")))
    return bert_zoo.load(output)


def recipes(sample, folder):
    helpers.write_reading_tasks(folder)
    (folder / "task.yaml").write_text(SCORE_TASK)
    several = folder / "several.csv"
    several.write_text((sample / "dev.csv").read_text().replace(",fruit", ",fruit|sweet"))
    conll = helpers.write_conll(folder / "tagged.conll")
    conll.write_text(conll.read_text().replace("\tO", "\tB-fruit"))  # so that two steps give entities in any text
    classes, pairs = sample / "dev.csv", sample / "pairs.csv"

    def from_file(train, file, **keywords):
        """Dev rows must differ from training rows, so each gets one more word."""
        start_of_row, word = (r"(?m)(\A|^\n)", r"\1it\tB-fruit\n") if file == conll else (r"(?m)^the ", "it the ")
        (dev := folder / f"dev_{file.name}").write_text(re.sub(start_of_row, word, file.read_text()))
        return Recipe(train, {"train": file, "dev": dev, **keywords}, {"input": dev})

    def from_task(name):
        task = {"task": f"clue/{name}", "data_dir": folder / name}
        return Recipe(bert_zoo.finetune, task, task)

    prompt = {"template": "{text} it is {mask}.", "label_words": {"fruit": "fig", "动物": "cat"}}
    return {
        kinds.Tagging: from_file(bert_zoo.finetune, conll, tagging=True),
        kinds.Classification: from_file(bert_zoo.finetune, classes),
        kinds.Regression: from_file(bert_zoo.finetune, pairs, regression=True),
        kinds.MultiLabel: from_file(bert_zoo.finetune, several, multi_label=True),
        kinds.NamedScores: from_file(train_named_scores, classes),
        kinds.PromptClassification: from_file(sflm_tf.train, classes, method="lmbff", calibrate=False, **prompt),
        kinds.PromptRegression: from_file(sflm_tf.train, pairs, method="lmbff", task=folder / "task.yaml"),
        kinds.Span: from_task("cmrc2018"),
        kinds.QuestionChoice: from_task("c3"),
        kinds.BlankChoice: from_task("chid"),
    }


class Trained(NamedTuple):
    folder: object
    model: bert_zoo.Model
    dev: dict
    texts: dict  # a request for it, by the export's names

    def predict(self, model=None):
        choices = CHOICES if "choices" in self.texts else None
        return (model or self.model).predict(TEXTS, self.texts.get("text_pair"), choices=choices)


@pytest.fixture(scope="module")
def start(words, tmp_path_factory):
    """Large weights, in the new heads too, so that the answers differ from row to row."""
    folder = tmp_path_factory.mktemp("start")
    return helpers.random_model(folder, words, "pretrained", num_hidden_layers=1, initializer_range=0.3)


@pytest.fixture(scope="module")
def trained(start, sample, tmp_path_factory):
    """Each kind is trained when a test first asks for it."""
    root = tmp_path_factory.mktemp("kinds")
    by_kind = recipes(sample, root)

    class OnDemand(dict):
        def __missing__(self, kind):
            folder, recipe = root / kind.__name__, by_kind[kind]
            model = recipe.train(model=start, steps=2, eval_steps=2, batch_size=4, output=folder, **recipe.keywords)
            return self.setdefault(kind, Trained(folder, model, recipe.dev, request_for(folder)))

    return OnDemand()


def request_for(folder):
    predictor = LoadedModel(str(folder)).predictor
    request = {"text": TEXTS}
    if predictor.formatter.texts == 2:
        request["text_pair"] = SECOND_TEXTS
    if predictor.kind.takes_choices:
        request["choices"] = [[*choices, ""][:3] for choices in CHOICES]
    return request


def as_examples(request):
    examples = [tf.train.Example() for _ in request["text"]]
    for name, values in request.items():
        for example, value in zip(examples, values, strict=True):
            strings = filter(None, value) if name == "choices" else [value]
            example.features.feature[name].bytes_list.value.extend(text.encode() for text in strings)
    return {"examples": [example.SerializeToString() for example in examples]}


def of_different_widths(texts):
    """Three requests. The first has two rows and two choices, and the others have longer texts or more choices."""
    requests = [{name: [values[row] for row in rows] for name, values in texts.items()} for rows in ([2, 4], [1], [-1])]
    if "choices" in texts:
        requests[0]["choices"] = [["fig", "cat"], ["owl", "plum"]]
    return requests


def ways_to_ask(export, texts, gives_one_score):
    apart = of_different_widths(texts)
    requests = dict.fromkeys(("serving_default", "token_ids", "tokenize"), apart)
    requests["examples"] = [as_examples(request) for request in apart]
    if "choices" in texts:
        requests["choice_lines"] = [each | {"choices": ["\n".join(row) for row in each["choices"]]} for each in apart]
    if "text_pair" in texts and "choices" not in texts and gives_one_score:
        passages = [[["fig", "owl"]], [["the cat", "it is a plum", "dog"]]]
        requests["rerank"] = [{"query": ["pear"], "passages": each} for each in passages]
    requests["embedding"] = [{"text": request["text"]} for request in apart]
    return {
        **{f"{name} first": (export, each[0], name) for name, each in requests.items()},
        **{f"{name} batched": (export, each, name) for name, each in requests.items()},
        "all": (export, texts),
        "one": (export, {name: values[3:4] for name, values in texts.items()}),
        "examples": (export, as_examples(texts), "examples"),
        "none": (export, {"examples": []}, "examples"),
        "ids": (export, texts, "token_ids"),
        "tokens": (export, texts, "tokenize"),
        "embedding": (export, {"text": TEXTS}, "embedding"),
        "warm_up": (export, {}, "warm_up"),
    }


@pytest.fixture(scope="module")
def served(trained, start, tmp_path_factory):
    """By kind and by way of asking, what a server answers. The kind None is the model with no head."""
    root, requests = tmp_path_factory.mktemp("exports"), {}
    models = {kind: (each.model, each.texts) for kind in KINDS_TO_RUN if (each := trained[kind])}
    for kind, (model, texts) in (models | {None: (bert_zoo.load(start), {"text": TEXTS})}).items():
        ways = ways_to_ask(model.export(root), texts, kind is not None and kind.served_outputs == ("score",))
        requests |= {(kind, way): request for way, request in ways.items()}
    answers = {kind: {} for kind, _ in requests}
    for (kind, way), answer in zip(requests, helpers.serve(requests.values()), strict=True):
        answers[kind][way] = answer
    return answers


@for_each(kinds.KINDS)
def test_training_changes_the_encoder_and_stores_the_kind(trained, start, kind):
    assert type(kinds.of(loading.open_model(str(trained[kind].folder)).card)) is kind
    before, after = helpers.weights(start), helpers.weights(trained[kind].folder)
    block_kernels = [name for name in before if "block_0" in name and name.endswith("kernel")]
    assert block_kernels
    assert all((before[name] != after[name]).any() for name in block_kernels)


@for_each(kinds.KINDS)
def test_the_stored_model_scores_what_it_scored_in_training(trained, kind):
    if kind is kinds.NamedScores:
        with pytest.raises(bert_zoo.UserError, match="Use `predict`"):
            trained[kind].model.evaluate(**trained[kind].dev)
        return
    scores, last_step = trained[kind].model.evaluate(**trained[kind].dev), helpers.metrics(trained[kind].folder)[-1]
    assert kind.metrics[0] in scores
    assert scores.pop("examples") > 10
    scores.pop("per_class", None)
    if kind.has_confidence:  # the temperature is fitted after the last step
        del scores["loss"], scores["calibration_error"]
    assert scores == pytest.approx({name: last_step[f"eval_{name}"] for name in scores}, abs=1e-5)
    assert any(scores.values())


@for_each(kinds.KINDS)
def test_a_moved_folder_answers_alike(trained, tmp_path, kind):
    answers = trained[kind].predict()
    assert len(answers) == len(TEXTS)
    assert len({str(answer) for answer in answers}) > len(TEXTS) / 2
    assert trained[kind].predict(bert_zoo.load(shutil.copytree(trained[kind].folder, tmp_path / "moved"))) == answers


@pytest.mark.slow
@for_each(kinds.KINDS)
def test_every_signature_answers_as_predict_does(trained, served, kind):
    answers, given = trained[kind].predict(), served[kind]
    assert given["all"].keys() == set(kind.served_outputs)
    helpers.assert_served(given["all"], answers)
    helpers.assert_served(given["examples"], answers)
    helpers.assert_served(given["one"], answers[3:4])
    np.testing.assert_allclose(given["embedding"]["embedding"], trained[kind].model.embed(TEXTS), atol=1e-5)
    assert given["none"] == {name: [] for name in given["all"]}
    if "owner" not in given["tokens"]:  # otherwise a row of ids is a window or a choice, as the next tests check
        helpers.assert_served(given["ids"], answers)


@pytest.mark.slow
@for_each(kinds.KINDS)
def test_a_request_gets_the_same_answer_under_the_servers_batching(served, kind):
    given, names = served[kind], {"serving_default", "token_ids", "examples", "embedding"}
    if "owner" not in given["tokens"]:
        names.add("tokenize")
        assert len(given["tokenize batched"][0]["token_ids"][0]) > len(given["tokenize first"]["token_ids"][0])
    if kind.takes_choices:
        names.add("choice_lines")
    if kind in (kinds.Regression, kinds.PromptRegression):
        names.add("rerank")
    assert given["warm_up"].keys() == names
    for name in names:
        assert "error" not in given["warm_up"][name]
        if kind.takes_choices and name in ("serving_default", "token_ids"):
            assert "padding is turned off" in given[f"{name} batched"]["error"]  # and no choice is added
            continue
        for output, alone in given[f"{name} first"].items():
            alone, batched = np.array(alone), np.array(given[f"{name} batched"][0][output])
            if alone.ndim >= 2:  # a wider batch mate adds columns, which stand for padding
                batched = batched[:, : alone.shape[1]]
            if alone.dtype.kind == "f":
                np.testing.assert_allclose(batched, alone, atol=1e-5, err_msg=f"{name}: {output}")
            else:
                np.testing.assert_array_equal(batched, alone, err_msg=f"{name}: {output}")


@pytest.mark.slow
@for_each([kinds.QuestionChoice, kinds.BlankChoice])
def test_each_choices_ids_get_its_logit(served, kind):
    logits = [row[: len(choices)] for row, choices in zip(served[kind]["all"]["logits"], CHOICES, strict=True)]
    np.testing.assert_allclose(served[kind]["ids"]["logit"], np.concatenate(logits), atol=1e-5)


@pytest.mark.slow
def test_a_spans_text_is_that_of_the_tokens_whose_logits_give_its_score(trained, served, words):
    given, answers = served[kinds.Span], trained[kinds.Span].predict()
    owners = np.array(given["tokens"]["owner"])
    assert list(owners).count(0) > 20  # the windows of the over-long passage
    assert [bool(answer["answer"]) for answer in answers] == [bool(passage.strip()) for passage in SECOND_TEXTS]
    sums = np.array(given["ids"]["start_logits"])[:, :, None] + np.array(given["ids"]["end_logits"])[:, None]
    for row, answer in enumerate(answers):
        if answer["answer"]:
            assert answer["answer"] in SECOND_TEXTS[row]
            has_its_score = (np.abs(sums - answer["score"]) < 1e-5) & (owners == row)[:, None, None]
            token_ids = given["tokens"]["token_ids"]
            spans = [token_ids[window][start : end + 1] for window, start, end in np.argwhere(has_its_score)]
            assert words([answer["answer"]]).to_list()[0] in spans


@pytest.mark.slow
def test_the_tokenize_signature_gives_the_models_own_ids(trained, served):
    expected = trained[kinds.Regression].model.tokenize(TEXTS, SECOND_TEXTS)
    assert served[kinds.Regression]["tokens"] == {name: value.numpy().tolist() for name, value in expected.items()}


@pytest.mark.slow
def test_a_model_with_no_head_serves_its_embedding(start, served):
    expected = bert_zoo.load(start).embed(TEXTS)
    for way in ("all", "examples", "ids", "embedding"):
        np.testing.assert_allclose(served[None][way]["embedding"], expected, atol=1e-5)
    assert served[None]["none"] == {"embedding": []}
