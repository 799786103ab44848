"""Today's defaults for the few-shot settings that depend on the rows or the model.

Each is a pure function, and a run stores its result, so any of them may change. docs/few-shot.md gives the rules, and
docs/ablations.md the evidence.
"""

import math

from bert_zoo.settings.defaults import ENGLISH, USUAL_LENGTH
from bert_zoo.settings.resumable import Default

FEWEST_POOL_ROWS = 50  # a smaller pool says too little about its neighbours and its classes' shares
FEW_CLASSES = 10  # more are too many for a prompt
LENGTH_WITH_DEMONSTRATIONS = 256
MOST_EMBEDDED_ROWS = 5000  # of a pool

_HIGHEST_ROW_COST = 4.0  # with a smaller share of the usual steps and rows, too little would be learned
_USUAL_RATE = 4e-5
_GENTLE_RATE = 2e-5
_FEWEST_STEPS = 80
_MOST_STEPS = 1000
_CONTRASTIVE_STEPS = 60
_CONTRASTIVE_STEPS_FOR_FEW_CLASSES = 30
_MOST_ROWS_TO_TRY_TUNING = 1000  # the trial encodes them three more times
_CROSS_ENCODER_EPOCHS = 4
_LABELS_THAT_OUTWEIGH_VOTES = 16  # for each class
_FEWEST_SUGGESTIONS = 20
_TEACHER = "hf://FacebookAI/roberta-large"
_HARD_BELOW = 0.5  # the share of the rows that is answered right


def method(
    class_count: int, is_pair: bool, is_english: bool, labelled_rows: int, pool_rows: int, wants_prompt: bool
) -> Default:
    """The method for rows with classes. `wants_prompt` is whether a flag describes a prompt."""
    if is_pair and wants_prompt:
        return one_prompt(pool_rows > 0, "a flag describes a prompt")
    if is_pair:
        return Default("cross_encoder", "the rows are pairs")
    if class_count > FEW_CLASSES and not wants_prompt:
        return Default("embedding", f"{class_count} classes are too many for a prompt")
    if not is_english and not wants_prompt:
        return Default("embedding", "the texts are not English")
    if pool_rows < FEWEST_POOL_ROWS:
        reason = "the classes suit a prompt, and there are few unlabeled rows or none"
        return Default("sflm" if pool_rows else "lmbff", reason)
    if wants_prompt:
        return Default("combined", "a flag describes a prompt, and there is a pool")
    if labelled_rows > _MOST_ROWS_TO_TRY_TUNING:
        return Default("combined", "the classes suit a prompt, and the rows are too many to tune an encoder on")
    return Default("cotraining", "the classes suit a prompt, which can help to label the pool")


def one_prompt(has_pool: bool, reason: str) -> Default:
    """The method, where it has to be a prompt with no other model's help."""
    if has_pool:
        return Default("sflm", f"{reason}, and there is a pool")
    return Default("lmbff", f"{reason}, and there is no pool to learn from")


def learning_rate(self_trains: bool, class_count: int, trains_whole_model: bool) -> Default:
    if self_trains and class_count == 2 and trains_whole_model:
        return Default(_GENTLE_RATE, "self-training a whole model on two classes needs a low one")
    return Default(_USUAL_RATE, "that is the usual rate")


def row_cost(mean_length: float) -> Default:
    """As how many rows of the usual length one of `mean_length` tokens counts, in the limits on a run's work."""
    return Default(round(min(max(1.0, mean_length / USUAL_LENGTH), _HIGHEST_ROW_COST), 1))


def affordable(usual_count: int, row_cost: float | None) -> int:
    """How many rows, or steps, take about as long as `usual_count` of them would at the usual length."""
    return math.ceil(usual_count / (row_cost or 1))


def steps(rows: int, batch_size: int, epochs: int, row_cost: float | None) -> Default:
    """So many passes over the labelled and the pseudo-labelled rows, within limits."""
    count = math.ceil(epochs * rows / batch_size)
    passes = f"{'one pass' if epochs == 1 else f'{epochs} passes'} over {rows:,} rows"
    fewest, most = affordable(_FEWEST_STEPS, row_cost), affordable(_MOST_STEPS, row_cost)
    if count < fewest:
        return Default(fewest, f"{passes} would be too few")
    if count > most:
        return Default(most, f"{passes} would be too many")
    return Default(count, f"that is {passes}")


def cross_encoder_tuning(rows: int, batch_size: int) -> dict[str, Default]:
    """A model that knows most of the task already needs few steps, and small ones."""
    count = min(_MOST_STEPS, math.ceil(_CROSS_ENCODER_EPOCHS * rows / batch_size))
    return {
        "steps": Default(count, f"a cross-encoder needs at most {_CROSS_ENCODER_EPOCHS} passes"),
        "learning_rate": Default(_GENTLE_RATE, "a cross-encoder should keep what it knows"),
    }


def teacher(accuracy: float | None) -> Default:
    """For English rows of which a sentence encoder gets this share right, if that is known.

    A prompt learns as well from a pool with some wrong labels. A teacher repays its time only where most are wrong.
    """
    if accuracy is None or accuracy >= _HARD_BELOW:
        return Default(None)
    return Default(_TEACHER, f"the classes are hard to tell apart: a sentence encoder gets {accuracy:.0%} right")


def vote(class_count: int, labelled_rows: int, pool_rows: int) -> Default:
    """For English classes that `--classes` has named."""
    if class_count > FEW_CLASSES or pool_rows < FEWEST_POOL_ROWS:
        return Default(False)
    if labelled_rows >= _LABELS_THAT_OUTWEIGH_VOTES * class_count:
        return Default(False, "there are enough labels")
    return Default(True, "there are few classes and few labels")


def suggestions(class_count: int) -> int:
    return max(_FEWEST_SUGGESTIONS, class_count)


def contrastive_steps(
    class_count: int, labelled_rows: int, is_from_names: bool, is_multi_label: bool, row_cost: float | None
) -> Default:
    if is_multi_label:
        return Default(0)
    if is_from_names:
        return Default(0, "a round of labelling should be quick")
    if class_count > FEW_CLASSES:
        return Default(_CONTRASTIVE_STEPS, "tuning the encoder helps with many classes")
    if labelled_rows > affordable(_MOST_ROWS_TO_TRY_TUNING, row_cost):
        return Default(0, "trying to tune the encoder would take too long on so many rows")
    return Default(_CONTRASTIVE_STEPS_FOR_FEW_CLASSES, "tuning the encoder often helps with few classes")


def contrastive_steps_beside_a_prompt(class_count: int, labelled_rows: int, row_cost: float | None) -> Default:
    """For an encoder that only helps to label the pool. The prompt then takes most of the run's time."""
    if class_count > FEW_CLASSES:
        return Default(0)
    if row_cost and row_cost > 1:
        return Default(0, "long rows leave no time for tuning")
    return contrastive_steps(class_count, labelled_rows, is_from_names=False, is_multi_label=False, row_cost=row_cost)


def tuning_can_hurt(sentence_model: str | None) -> bool:
    """With few classes. The usual English encoder has gained on every set, more surely than a few rows can show."""
    return sentence_model != ENGLISH.sentences[0]
