"""`--method=combined`: a prompt and a sentence encoder label the pool together, and a new prompt learns from them.

The two make different mistakes, so together they are more often right than either alone. A larger teacher may join
them. Only the new prompt's model is kept, so serving costs one encoder.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from bert_zoo import console, kinds
from bert_zoo.errors import UserError
from bert_zoo.formatting import batching
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inputs.examples import Example
from bert_zoo.settings.defaults import ENGLISH, Models
from bert_zoo.settings.resumable import Default
from bert_zoo.training import run as training_run
from bert_zoo.training.starting_point import StartingPoint
from sflm_tf import defaults, job
from sflm_tf.data import Data, PseudoLabelled
from sflm_tf.linear_head import class_priors, discriminant, tuning_trial, vectors, voting
from sflm_tf.methods import embedding
from sflm_tf.methods.base import Method
from sflm_tf.methods.prompt import LmBff
from sflm_tf.prompts import quick_prompt, teacher
from sflm_tf.settings import TrainSettings

_MOST_POOL_ROWS = 1000
_EPOCHS = 2
_PROMPTS_SAY_BESIDE_A_TUNED_ENCODER = 0.5  # as that encoder is then the better of the two


class Combined(LmBff):
    name = "combined"
    needs_pool = True
    can_be_zero_shot = False
    is_only_a_job = False
    own_flags = ("sentence_model", "teacher", "contrastive_steps")

    def uses_pool(self, settings: TrainSettings) -> bool:
        return True

    def for_language(self, settings: TrainSettings, data: Data, models: Models) -> TrainSettings:
        return settings.with_defaults(sentence_model=Default(models.sentences[0], f"the texts are {models.language}"))

    def check(self, settings: TrainSettings, data: Data) -> None:
        if not data.pool:
            raise UserError("--method=combined needs a pool: give --unlabeled, or use --method=lmbff.")
        embedding.Embedding().check(settings, data)

    def resolve(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> TrainSettings:
        """Whoever names a model of their own may not want a large teacher to be downloaded."""
        has_usual_models = (settings.model, settings.sentence_model) == (ENGLISH.prompt, ENGLISH.sentences[0])
        can_be_hard = len(data.labels) > 2  # of two classes, even a guess gets half right
        if has_usual_models and can_be_hard and settings.is_open("teacher"):
            settings = settings.with_defaults(teacher=defaults.teacher(_sentence_accuracy(settings, data)))
        steps = defaults.contrastive_steps_beside_a_prompt(len(data.labels), len(data.labelled_rows), settings.row_cost)
        return super().resolve(embedding.with_tuning_steps(settings, data, steps), data, start, strategy)

    def _with_steps(self, settings: TrainSettings, data: Data) -> TrainSettings:
        rows = len(data.classes()) + len(_pool(settings, data))
        epochs = defaults.affordable(_EPOCHS, settings.row_cost)
        return settings.with_defaults(steps=defaults.steps(rows, settings.batch_size, epochs, settings.row_cost))

    def train(
        self, settings: TrainSettings, data: Data, start: StartingPoint, strategy: tf.distribute.Strategy
    ) -> None:
        sentence_start = open_sentence_encoder(settings, data)
        teacher_start = _open_teacher(settings, data) if settings.teacher else None
        output = job.claim(
            settings,
            data,
            start,
            sentence_model_sha256=sentence_start.fingerprints["model_sha256"],
            teacher_sha256=teacher_start.fingerprints["model_sha256"] if teacher_start else None,
        )
        if "steps" not in settings.given and job.is_finished(output):
            return
        priors = class_priors.known(settings, data)
        pool = _pool(settings, data)

        encoder, formatter = embedding.build(sentence_start, settings)
        sentences = tuning_trial.learn(vectors.Encoder(encoder.backbone, formatter), settings, data, pool, priors)
        del encoder
        training_run.free_memory()
        prompt_logits = _first_prompt_logits(settings, data, start, pool)
        if teacher_start:
            prompt_logits = voting.joint_logits([prompt_logits, *teacher.votes(settings, data, teacher_start, pool)])
        classes = joint_classes(sentences, prompt_logits)
        training_run.free_memory()

        taught = [PseudoLabelled(row.texts, label) for row, label in zip(pool, classes.tolist(), strict=True)]
        if settings.evens_classes and priors is None:
            taught += _repeats_to_even_out(data, taught)
        taught_data = dataclasses.replace(data, pool=(), pseudo_labelled=taught)
        self.job_class(settings, taught_data, start, strategy).train(output, partner=sentences.fitted.left_out)


def joint_classes(sentences: tuning_trial.Learned, prompt_logits: np.ndarray) -> np.ndarray:
    """Each pool row's class [rows], from the sentence encoder and from a prompt's logits [rows, classes]."""
    say = _PROMPTS_SAY_BESIDE_A_TUNED_ENCODER if sentences.is_tuned else 1
    return discriminant.joint_pool_classes(sentences.problem, prompt_logits, say)


def _pool(settings: TrainSettings, data: Data) -> Sequence[Example]:
    """The part of the pool that is labelled."""
    return data.pool_sample(defaults.affordable(_MOST_POOL_ROWS, settings.row_cost))


def _repeats_to_even_out(data: Data, taught: Sequence[PseudoLabelled]) -> list[PseudoLabelled]:
    """Whole copies of each rarer class's rows, as many as leave it no larger than the commonest class.

    Without them, the new prompt would learn to give every unclear text to the class that fills the pool.
    """
    labelled = (PseudoLabelled(row.texts, label) for row, label in zip(data.labelled_rows, data.classes(), strict=True))
    rows = [*labelled, *taught]
    sizes = collections.Counter(row.label for row in rows)
    largest = max(sizes.values())
    return [row for row in rows for _ in range(largest // sizes[row.label] - 1)]


def _sentence_accuracy(settings: TrainSettings, data: Data) -> float | None:
    """The accuracy of a head on the sentence encoder, for labelled rows that it has not learned from."""
    with console.muted():
        left_out = embedding.Embedding().left_out(_for_helper(str(settings.sentence_model), settings), data)
    training_run.free_memory()
    return left_out.estimate().accuracy if left_out else None


def _for_helper(model: str, settings: TrainSettings) -> TrainSettings:
    return dataclasses.replace(settings, model=model, set=None, lower_case=None)


def open_sentence_encoder(settings: TrainSettings, data: Data) -> StartingPoint:
    return _open_helper(embedding.Embedding(), str(settings.sentence_model), settings, data)


def _open_teacher(settings: TrainSettings, data: Data) -> StartingPoint:
    """It gets the run's template and label words, but no demonstrations."""
    plain = dataclasses.replace(settings, demonstrations=False, draws=None, similarity_filter=None)
    with console.muted():  # the prompt has been logged already
        return _open_helper(LmBff(), str(settings.teacher), plain, data)


def _open_helper(method: Method, model: str, settings: TrainSettings, data: Data) -> StartingPoint:
    """Opens a model as `method` would. It reads as much of a text as the prompt's model does, if it can."""
    _, start = method.start(_for_helper(model, settings), data)
    return start.with_card(max_length=min(settings.max_length or 0, start.card.encoder.max_position_embeddings))


def first_prompt_steps(settings: TrainSettings, data: Data) -> int:
    return defaults.affordable(quick_prompt.steps_for(data), settings.row_cost)


def _first_prompt_logits(
    settings: TrainSettings, data: Data, start: StartingPoint, pool: Sequence[Example]
) -> np.ndarray:
    """What a prompt that has learned from the labelled rows alone makes of `pool`, [rows, classes]."""
    assert start.card.max_length is not None
    answer = quick_prompt.train("A first prompt", settings, data, start, first_prompt_steps(settings, data))
    formatter = kinds.of(start.card).formatter(start.card.max_length)
    return answer(batching.encode(formatter, pool, "The pool"), BATCH_SIZE)
