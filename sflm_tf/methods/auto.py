"""Picks the method and the models that no flag names. The same rows always get the same choice.

docs/few-shot.md gives the rules, and docs/results.md how well they do.
"""

import dataclasses
from typing import NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.store import loading
from bert_zoo.tokenization import language
from sflm_tf.data import Data
from sflm_tf.linear_head import discriminant
from sflm_tf.prompts.syntax import CHINESE_WORD
from sflm_tf.settings import TrainMethod, TrainSettings
from sflm_tf.start import earlier_identity


class _Models(NamedTuple):
    """The models for texts in one language."""

    language: str
    prompt: str  # it has a masked-LM head
    sentences: str


_MULTILINGUAL_SENTENCES = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH = _Models("English", "hf://FacebookAI/roberta-base", "hf://sentence-transformers/all-mpnet-base-v2")
_CHINESE = _Models("Chinese", "hf://google-bert/bert-base-chinese", _MULTILINGUAL_SENTENCES)
_OTHER = _Models("neither English nor Chinese", "hf://FacebookAI/xlm-roberta-base", _MULTILINGUAL_SENTENCES)
_BY_LANGUAGE_CODE = {"en": _ENGLISH, "zh": _CHINESE}
# A run that resumes keeps its models, whatever its language is now found to be. It has stored only their sizes.
_BY_VOCABULARY_SIZE = {50_265: _ENGLISH, 30_527: _ENGLISH, 21_128: _CHINESE, 250_002: _OTHER, 250_037: _OTHER}
_POOL_ROWS_TO_TELL_THE_LANGUAGE = 200

_MOST_CLASSES_FOR_A_PROMPT = 10
# Whoever changes one of these has a prompt in mind. A linear head has no use for them.
_PROMPT_SETTINGS = (
    *("template", "label_words", "demonstrations", "similarity_filter", "draws", "uneven_words"),
    *("steps", "batch_size", "learning_rate", "train_layers"),
)
# The same goes for these and SFLM's losses.
_SFLM_SETTINGS = (
    *("mu", "threshold", "self_training_weight", "masked_lm_weight", "supervised_share", "alignment", "strong_view"),
    *("mask_rate", "pure_masking", "mask_text_only", "separate_masked_lm", "teacher_dropout"),
)


def settle(settings: TrainSettings, data: Data, must_be_one_prompt: bool = False) -> TrainSettings:
    """Fills in `method`, `model`, `sentence_model` and the other defaults, and logs what it picks.

    Args:
        settings: The flags as they were given.
        data: The run's rows.
        must_be_one_prompt: Whether `auto` may pick only between SFLM and the prompt alone.
    """
    models = _models_for(settings, data)
    method = settings.method
    if method == "auto":
        method, reason = _method(settings, data, models, must_be_one_prompt)
        log.info("Using --method=%s, as %s.", method, reason)
    if settings.sentence_model and method != "combined":
        raise UserError(f"--sentence_model is only for --method=combined, but the method is {method}.")
    if settings.contrastive_steps and method != "embedding":
        raise UserError(f"--contrastive_steps tunes the encoder of --method=embedding, but the method is {method}.")

    model, sentence_model = settings.model, settings.sentence_model
    if not model:
        model = models.sentences if method == "embedding" else models.prompt
        log.info("Using --model=%s, as the texts are %s.", model, models.language)
    if method == "combined" and not sentence_model:
        sentence_model = models.sentences
        log.info("Using --sentence_model=%s.", sentence_model)

    settings = dataclasses.replace(
        settings, method=method, model=model, sentence_model=sentence_model, estimate_prior=_estimates_prior(settings)
    )
    _warn_of_idle_settings(settings)
    return settings.with_defaults(earlier_identity(settings))


def _models_for(settings: TrainSettings, data: Data) -> _Models:
    """Goes by the language of the rows. A zero-shot run has only its template to go by."""
    if data.train is None:
        template = settings.template or (data.task.prompt.template if data.task and data.task.prompt else "")
        return _CHINESE if CHINESE_WORD.search(template) else _ENGLISH
    earlier = earlier_identity(settings)
    if earlier and not settings.model and earlier["encoder"]["vocab_size"] in _BY_VOCABULARY_SIZE:
        return _BY_VOCABULARY_SIZE[earlier["encoder"]["vocab_size"]]
    rows = [*data.train.examples, *data.pool_sample(_POOL_ROWS_TO_TELL_THE_LANGUAGE)]
    return _BY_LANGUAGE_CODE.get(language.of([text for row in rows for text in row.texts]), _OTHER)


def _method(settings: TrainSettings, data: Data, models: _Models, must_be_one_prompt: bool) -> tuple[TrainMethod, str]:
    """The method, and the reason for it."""
    one_prompt: TrainMethod = "sflm" if data.pool or settings.steps == 0 else "lmbff"
    pool_or_none = "and there is a pool" if data.pool else "and there is no pool to learn from"
    can_be_linear = bool(data.labels and data.train) and not must_be_one_prompt
    wants_prompt = bool(settings.template or settings.label_words or settings.steps == 0)

    if settings.sentence_model and can_be_linear:
        return "combined", "--sentence_model is given"
    if settings.contrastive_steps and can_be_linear:
        return "embedding", "--contrastive_steps is given"
    if settings.model:
        if wants_prompt or not can_be_linear or _has_masked_lm(settings.model):
            return one_prompt, f"--model is to fill a prompt, {pool_or_none}"
        return "embedding", "--model has no masked-LM head"
    if not can_be_linear or _changed(settings, _SFLM_SETTINGS) or settings.steps == 0:
        return one_prompt, f"these settings need a prompt, {pool_or_none}"
    if data.text_count == 2:
        return one_prompt, f"a prompt reads pairs best, {pool_or_none}"
    if not _changed(settings, _PROMPT_SETTINGS):
        if len(data.labels) > _MOST_CLASSES_FOR_A_PROMPT:
            return "embedding", f"{len(data.labels)} classes are too many for a prompt"
        if models is not _ENGLISH:
            return "embedding", "the texts are not English"
    if len(data.pool) >= discriminant.FEWEST_POOL_ROWS:
        return "combined", "the classes suit a prompt, and there is a pool"
    return one_prompt, "the classes suit a prompt, and there are few unlabeled rows or none"


def _has_masked_lm(model: str) -> bool:
    return loading.open_model(model, with_pipeline=False).has("masked_lm")


def _estimates_prior(settings: TrainSettings) -> bool:
    """A run that was begun before the shares could be estimated goes on with equal ones."""
    if settings.estimate_prior is not None:
        return settings.estimate_prior
    earlier = earlier_identity(settings)
    return earlier is None or "estimate_prior" in earlier


def _changed(settings: TrainSettings, names: tuple[str, ...]) -> list[str]:
    """Those of the settings `names` that differ from their defaults."""
    defaults = {field.name: field.default for field in dataclasses.fields(settings)}
    return [name for name in names if getattr(settings, name) != defaults[name]]


def _warn_of_idle_settings(settings: TrainSettings) -> None:
    unused_by_method = {
        "embedding": (*_PROMPT_SETTINGS, *_SFLM_SETTINGS),
        "combined": _SFLM_SETTINGS,
        "ft": ("template", "label_words", "similarity_filter"),
    }
    idle = _changed(settings, unused_by_method.get(settings.method, ()))
    if idle:
        flags = ", ".join(f"--{name}" for name in idle)
        log.warning(
            "With --method=%s, %s can have no effect. Leave that out, or use --method=sflm.", settings.method, flags
        )
