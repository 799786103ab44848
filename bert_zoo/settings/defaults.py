"""Today's defaults for the settings that depend on the rows, the model or the devices.

Each is a pure function, and a run stores its result, so any of them may change. docs/ablations.md has the evidence.
"""

import dataclasses
import math
from typing import Literal, NamedTuple

from bert_zoo.settings.resumable import Default

USUAL_LENGTH = 128  # tokens. A model gets no fewer, as the texts that it answers may be longer than its training rows.
MASK_RATE = 0.15
COMPARE_RATE = 1e-4
# Google's recipe, which tasks keep so that their scores can be compared with published ones.
GOOGLE_RATE = 5e-5
GOOGLE_EPOCHS = 3.0

_GOOGLE_WIDTH = 768
_ENOUGH_STEPS = 1000
_MOST_EPOCHS = 60
_HEAD_RATE_AT_WIDTH_1 = 0.5
_MOST_CLASSES_TO_SCALE_BY = 100
_FEWEST_ROWS_A_CLASS_TO_SCALE = 10  # a smaller class cannot spare a tenth of its rows for dev
_SHARE_OF_RUN_TO_WAIT = 0.25
_FEWEST_SCORES_TO_WAIT = 3
_LENGTH_MULTIPLE = 64
_RANKING_NEGATIVES = 7
_RANKING_RATE = 2e-5
_STEPS_TO_ADAPT = 200
_MOST_EPOCHS_TO_ADAPT = 2
_MOST_EPOCHS_TO_SEARCH = 10
_SEARCH_TOKENS = 12_288  # in a micro-batch: 32 queries and 32 passages of 256 tokens fit
_WORD_VECTOR_RATE = 3e-3
_ADAM_RATE = 1e-4
_MUON_RATE_AT_WIDTH_1 = 0.064
_NARROWEST_FOR_BFLOAT16_ON_A_CPU = 384  # in a narrower encoder, the casts cost more than the products save


class Models(NamedTuple):
    """The published models for texts in one language."""

    language: str
    prompt: str  # it has a masked-LM head
    sentences: tuple[str, ...]  # sentence encoders; the labelled rows may favour another than the first
    pairs: tuple[str, ...]  # the same for cross-encoders
    student: str
    student_parameters: int  # in its first `STUDENT_LAYERS` blocks, with its embeddings


STUDENT_LAYERS = 6
TINY_STUDENT = "hf://google/bert_uncased_L-2_H-128_A-2"  # it reads only English
TINY_STUDENT_PARAMETERS = 4_400_000
_MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
ENGLISH = Models(
    "English",
    "hf://FacebookAI/roberta-base",
    ("hf://sentence-transformers/all-mpnet-base-v2",),
    ("hf://cross-encoder/nli-deberta-v3-xsmall", "hf://cross-encoder/ms-marco-MiniLM-L6-v2"),
    "hf://sentence-transformers/all-MiniLM-L6-v2",
    22_700_000,
)
_OTHER = Models(
    "neither English nor Chinese",
    "hf://FacebookAI/xlm-roberta-base",
    (_MULTILINGUAL,),
    ("hf://cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",),
    "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    107_000_000,
)
_CHINESE_BERT = "hf://google-bert/bert-base-chinese"
CHINESE = _OTHER._replace(language="Chinese", prompt=_CHINESE_BERT, sentences=(_MULTILINGUAL, _CHINESE_BERT))


def models_for(language_code: str) -> Models:
    return {"en": ENGLISH, "zh": CHINESE}.get(language_code, _OTHER)


@dataclasses.dataclass(frozen=True)
class DevRules:
    """How a run on a user's files gets its dev rows.

    Attributes:
        fraction: The share of the rows that is held out.
        most_rows: The most that are.
        fewest_to_split: A file with fewer rows is trained on whole.
        fewest_to_choose: With fewer dev rows, an accuracy's standard error can reach ten points. Luck would then pick
            the step and the temperature.
        duplicates: What two texts share that must not stand on both sides. With `spelling`, a dev file is scored whole.
    """

    fraction: float = 0.1
    most_rows: int = 5000
    fewest_to_split: int = 50
    fewest_to_choose: int = 30
    duplicates: Literal["tokens", "spelling"] = "tokens"

    def fraction_of(self, rows: int) -> float:
        return min(self.fraction, self.most_rows / rows) if rows >= self.fewest_to_split else 0


def max_length(longest: int, least: int, limit: int) -> Default:
    """The length for rows of up to `longest` tokens: at least `least`, and at most the model's `limit`."""
    length = min(limit, least if longest <= least else _LENGTH_MULTIPLE * math.ceil(longest / _LENGTH_MULTIPLE))
    if length == limit and max(longest, least) > limit:
        return Default(length, "the model reads no more")
    return Default(length, "that is the usual length" if longest <= least else "that holds the rows")


def accumulation(longest: int, rows_a_replica: int) -> Default:
    """So many micro-batches that rows of `longest` tokens need about as much memory as a batch of usual ones."""
    fewest = max(1, longest // USUAL_LENGTH)
    even_splits = (count for count in range(fewest, rows_a_replica) if rows_a_replica % count == 0)
    count = next(even_splits, max(1, rows_a_replica))
    return Default(count, "long rows take more memory" if count > 1 else "")


def finetuning_epochs(is_task: bool, rows: int, batch_size: int, mean_length: float = 0) -> Default:
    """Google's three passes, and more over a file so small that three would be only a few steps.

    A step's time grows with up to the square of its rows' `mean_length`, so long rows get as many fewer steps.
    """
    usual_rows = rows * max(1, mean_length / USUAL_LENGTH) ** 2
    epochs = min(_MOST_EPOCHS, math.ceil(_ENOUGH_STEPS * batch_size / usual_rows))
    if is_task or epochs <= GOOGLE_EPOCHS:
        return Default(GOOGLE_EPOCHS, "in Google's recipe")
    return Default(float(epochs), f"three passes over {rows:,} rows would be too few steps")


def finetuning_optimizer(is_task: bool) -> Default:
    """Google's Adam has no bias correction, so its first updates are up to six times as large as the rate says.

    A short run reaches its peak rate while that still holds, and a deep model may then give every text one answer.
    """
    return Default("adam", "in Google's recipe") if is_task else Default("adamw")


def finetuning_rate(optimizer: str, width: int) -> Default:
    """BERT-base's learning rate, and more for a narrower model, which would hardly learn at that."""
    if optimizer == "adam":
        return Default(GOOGLE_RATE, "in Google's recipe")
    return Default(GOOGLE_RATE * _GOOGLE_WIDTH / width, f"that suits a width of {width}")


def head_rate(optimizer: str, new_classes: int, rows: int, width: int, encoder_rate: float) -> Default:
    """The rate of a head of so many `new_classes`, which are 0 for any other head. None stands for the encoder's rate.

    At the encoder's rate, a new head's logits stay too close together for most of a run. Adam moves a weight by up to
    its rate, and a logit sums over `width` weights. A class learns only from its own share of the rows, and Adam's mean
    step shrinks with the root of that share. Very few `rows` are learned by heart anyway, and leave none to fit a
    temperature on, so there a higher rate would mainly make the model too sure.
    """
    most_counted = _MOST_CLASSES_TO_SCALE_BY if rows >= _FEWEST_ROWS_A_CLASS_TO_SCALE * new_classes else 1
    rate = _HEAD_RATE_AT_WIDTH_1 * math.sqrt(min(new_classes, most_counted)) / width
    if optimizer == "adam" or rate <= encoder_rate:
        return Default(None)
    return Default(float(f"{rate:.2g}"), f"that suits a new head of {new_classes} outputs")


def stop_early(keep: str, optimizer: str, has_usual_epochs: bool) -> Default:
    """Google's recipe takes all its steps, and so does a run whose length the user has chosen."""
    if keep == "best" and optimizer == "adamw" and has_usual_epochs:
        return Default(True, "the default epochs may be more than these rows need")
    return Default(False)


def stalled_steps(steps: int, eval_steps: int) -> int:
    """For how long the dev scores must bring no gain, before `--stop_early` ends a run of so many `steps`."""
    return max(math.ceil(_SHARE_OF_RUN_TO_WAIT * steps), _FEWEST_SCORES_TO_WAIT * eval_steps)


def distilling_optimizer(layers: int) -> Default:
    """Word vectors alone have no blocks for large first updates to spoil."""
    return finetuning_optimizer(False) if layers else Default("adam")


def distilling_rate(optimizer: str, width: int, layers: int) -> Default:
    """That of fine-tuning. Word vectors alone must move further."""
    if not layers:
        return Default(_WORD_VECTOR_RATE, "the student has only word vectors")
    return finetuning_rate(optimizer, width)


def negatives(is_ranking: bool, file_has_some: bool) -> Default:
    if is_ranking:
        return Default(_RANKING_NEGATIVES, "a reranker learns by comparing a query's passages")
    if file_has_some:
        return Default(1, "the file has negatives")
    return Default(0, "the other passages of a batch serve as negatives at no cost")


def search_epochs(steps_an_epoch: float, can_search: bool) -> Default:
    """A model that `can_search` already only adapts, and long training would cost it what it knows."""
    steps, most = (_STEPS_TO_ADAPT, _MOST_EPOCHS_TO_ADAPT) if can_search else (_ENOUGH_STEPS, _MOST_EPOCHS_TO_SEARCH)
    epochs = min(most, math.ceil(steps / steps_an_epoch))
    return Default(float(epochs), "one pass would be too few steps" if epochs > 1 else "one pass is enough steps")


def search_rate(is_ranking: bool, width: int) -> Default:
    """The usual rates for BERT-base, scaled by the width as in `finetuning_rate`."""
    return Default(
        (_RANKING_RATE if is_ranking else GOOGLE_RATE) * _GOOGLE_WIDTH / width, f"that suits a width of {width}"
    )


def search_accumulation(tokens_a_replica: int) -> Default:
    """An embedding model runs each micro-batch twice, so a step is split only once it is large."""
    count = math.ceil(tokens_a_replica / _SEARCH_TOKENS)
    return Default(count, "a whole batch would take much memory" if count > 1 else "")


def pretraining_rate(optimizer: str, width: int) -> Default:
    """Muon's step grows with the root of the width, and its rate undoes that."""
    if optimizer == "adam":
        return Default(_ADAM_RATE, "in Google's recipe")
    return Default(_MUON_RATE_AT_WIDTH_1 / math.sqrt(width), f"that suits Muon at a width of {width}")


def steps_for(rows: int, epochs: float | None, batch_size: int) -> int:
    return max(1, math.floor(rows * (epochs or 0) / batch_size))


def warmup_steps(steps: int) -> Default:
    return Default(steps // 10, "that is a tenth of the steps")


def keep(is_asked_to_choose: bool, is_task: bool, has_enough_dev_rows: bool) -> Default:
    if is_asked_to_choose:
        return Default("best", "--metric, --patience or --stop_early is given")
    if is_task:
        return Default("last", "a task's dev rows give the score that is reported")
    if has_enough_dev_rows:
        return Default("best", "there are enough dev rows to pick a step")
    return Default("last", "there are not enough dev rows to pick a step")


def precision(device: str, has_bfloat16: bool, width: int) -> Default:
    """`device` is CPU, GPU or TPU."""
    if has_bfloat16 and (device != "CPU" or width >= _NARROWEST_FOR_BFLOAT16_ON_A_CPU):
        return Default("bfloat16", f"that is faster on this {device}")
    return Default("float32")


def xla(device: str, has_fixed_shapes: bool) -> Default:
    """A TPU compiles without being asked."""
    return Default(True, "a GPU gains by it") if device == "GPU" and has_fixed_shapes else Default(False)


def search_rates(rate: float | None, finetune_rate: float | None) -> Default:
    if rate in (None, COMPARE_RATE) and finetune_rate is None:
        return Default(True, "no rate of your own is given")
    return Default(False, "you have given the rates")


def rate_factors(searches: bool, can_hold_out: bool) -> Default:
    if searches and not can_hold_out:
        return Default((), "there are too few rows to search rates on")
    return Default((0.5, 1.0, 2.0) if searches else ())
