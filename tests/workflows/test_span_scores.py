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


def test_squad_2_scores_are_those_of_torchmetrics():
    """It scores a question with no answer as SQuAD 2.0's script does, against an empty string."""
    squad = pytest.importorskip("torchmetrics.functional.text").squad
    chance = random.Random(0)

    def phrase():
        return " ".join(["Tower", *chance.choices(WORDS, k=chance.randrange(3))])

    given = [chance.choice(["", "the", phrase(), phrase()]) for _ in range(300)]
    answers = [tuple(phrase() for _ in range(chance.randrange(3))) for _ in given]
    asked = [Question(("Which?", "A passage."), answers=each, is_impossible=not each) for each in answers]

    def theirs(has_answer):
        rows = [row for row, each in enumerate(answers) if bool(each) in has_answer]
        predictions = [{"id": row, "prediction_text": given[row]} for row in rows]
        targets = [{"id": row, "answers": {"text": answers[row] or [""]}} for row in rows]
        return {name: float(percent) / 100 for name, percent in squad(predictions, targets).items()}

    expected = theirs([True, False]) | {f"has_answer_{name}": value for name, value in theirs([True]).items()}
    expected["no_answer_accuracy"] = theirs([False])["exact_match"]
    assert question_answering.squad_2_scores(given, asked) == pytest.approx(expected, abs=1e-6)


def test_no_answer_is_right_only_for_an_impossible_question():
    in_chinese = Question(("谁？", "他来了。"), is_impossible=True)
    with_a_stray_answer = Question(("Who?", "Ana left."), answers=(".", "Ana"))
    scores = question_answering.squad_2_scores(["", ""], [in_chinese, with_a_stray_answer])
    assert (scores["f1"], scores["has_answer_f1"], scores["no_answer_accuracy"]) == (0.5, 0, 1)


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
