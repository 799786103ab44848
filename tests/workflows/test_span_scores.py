"""Spans are scored by SQuAD's rules, unless the question is in Chinese."""

import random

import pytest

from bert_zoo.inputs import questions
from bert_zoo.inputs.questions import Question
from bert_zoo.metrics import question_answering

WORDS = ["The", "a", "an", "theatre", "Tower", "tower", "tower,", "U.S.", "us", "(1889)", "1,889", "café", "—", "."]


def test_english_scores_are_those_of_torchmetrics():
    squad = pytest.importorskip("torchmetrics.functional.text").squad
    chance = random.Random(0)
    for _ in range(500):
        given, *answers = (" ".join(chance.choices(WORDS, k=chance.randrange(4))) for _ in range(chance.randint(2, 4)))
        theirs = squad({"id": "q", "prediction_text": given}, {"id": "q", "answers": {"text": answers}})
        ours = question_answering.mean_span_scores([given], [Question(("Which?", "A passage."), answers=answers)])
        assert ours == pytest.approx({name: float(percent) / 100 for name, percent in theirs.items()}), (given, answers)


@pytest.mark.parametrize(
    ("question", "passage", "exact_match"),
    [
        ("What did he build?", "He built the Eiffel Tower.", 1),
        ("What is 铁塔?", "In China the Eiffel Tower is called 铁塔, or the iron tower.", 1),
        ("他建了什么？", "他建了 The Eiffel Tower, a tower of iron in Paris.", 0),
        ("Eiffel built 啥?", "他在巴黎建了 The Eiffel Tower。", 0),
    ],
)
def test_the_language_of_the_question_picks_the_rules(question, passage, exact_match):
    asked = Question((question, passage), answers=("Eiffel Tower",))
    assert question_answering.mean_span_scores(["The Eiffel Tower"], [asked])["exact_match"] == exact_match


def test_every_question_of_cmrc_keeps_its_own_rules(real):
    found = questions.read("span", sorted((real / "data/clue/cmrc2018").glob("*.json")), labelled=False).examples
    asked = [question._replace(answers=("tower",)) for question in found]
    assert question_answering.mean_span_scores(["the tower"] * len(asked), asked)["exact_match"] == 0
