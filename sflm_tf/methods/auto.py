"""Picks the method and the models that no flag names. The same rows always get the same choice."""

import dataclasses
from collections.abc import Iterable

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings.defaults import Models
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading
from bert_zoo.tokenization import language
from bert_zoo.training import run as training_run
from sflm_tf import defaults
from sflm_tf.data import Data
from sflm_tf.methods import combined, cotraining, registry
from sflm_tf.prompts.syntax import CHINESE_WORD
from sflm_tf.settings import PROMPT, SELF_TRAINING, TrainSettings

_POOL_ROWS_TO_TELL_THE_LANGUAGE = 200
# A linear head estimates its pool's shares too, so that flag says nothing of the method.
_SELF_TRAINING = ("mu", *(name for name in SELF_TRAINING if name != "estimate_prior"))


def resolve(settings: TrainSettings, data: Data, must_be_one_prompt: bool = False) -> TrainSettings:
    """Fills in `method` and the models that help it, and `model` unless the labelled rows are to choose it.

    Args:
        settings: The flags, with what the run that is resumed has stored.
        data: The run's rows.
        must_be_one_prompt: Whether `auto` may pick only between SFLM and the prompt alone.
    """
    models = _models_for(settings, data)
    if settings.is_open("method"):
        settings = settings.with_defaults(method=_method(settings, data, models, must_be_one_prompt))
    method = registry.of(settings)
    for other in registry.METHODS.values():
        for name in other.own_flags:
            if getattr(settings, name) and name not in method.own_flags:
                takers = " or ".join(each.name for each in registry.METHODS.values() if name in each.own_flags)
                raise UserError(f"--{name} is only for --method={takers}, but the method is {method.name}.")
    if idle := _changed(settings, (name for name in method.idle_flags if name != "estimate_prior")):
        flags = ", ".join(f"--{name}" for name in idle)
        log.warning(
            "With --method=%s, %s can have no effect. Leave that out, or use --method=sflm.", method.name, flags
        )
    if len(candidates := method.candidates(models)) == 1:
        settings = settings.with_defaults(model=Default(candidates[0], f"the texts are {models.language}"))
    return method.for_language(settings, data, models)


def with_best_model(settings: TrainSettings, data: Data) -> TrainSettings:
    """Fills in a `model` that `resolve` has left open: the one with the lowest loss in cross-validation."""
    if not settings.is_open("model"):
        return settings
    method, answers = registry.of(settings), {}
    candidates = method.candidates(_models_for(settings, data))
    for name in candidates:
        log.info("Trying %s on the labelled rows.", name)
        with console.muted():
            left_out = method.left_out(dataclasses.replace(settings, model=name), data)
        training_run.free_memory()
        if left_out is None:
            return settings.with_defaults(model=Default(candidates[0], "there are too few labels to choose one"))
        answers[name] = left_out
    best = min(answers, key=lambda name: answers[name].losses().mean())
    if best != candidates[0] and not answers[best].beats(
        answers[candidates[0]], method.doubt_of_other_candidates(data)
    ):
        return settings.with_defaults(model=Default(candidates[0], "no other fits left-out rows clearly better"))
    accuracies = {name: left_out.estimate().accuracy for name, left_out in answers.items()}
    others = some(f"{accuracy:.0%}" for name, accuracy in accuracies.items() if name != best)
    reason = f"it fits left-out rows best, and gets {accuracies[best]:.0%} of them right against {others}"
    return settings.with_defaults(model=Default(best, reason))


def _models_for(settings: TrainSettings, data: Data) -> Models:
    """Goes by the language of the rows. A zero-shot run has only its template to go by."""
    if data.train is None and not data.descriptions:
        template = settings.template or (data.task.prompt.template if data.task and data.task.prompt else "")
        return shared_defaults.models_for("zh" if CHINESE_WORD.search(template) else "en")
    rows = [*data.labelled_rows, *data.pool_sample(_POOL_ROWS_TO_TELL_THE_LANGUAGE)]
    return shared_defaults.models_for(language.of([text for row in rows for text in row.texts] or data.descriptions))


def _method(settings: TrainSettings, data: Data, models: Models, must_be_one_prompt: bool) -> Default:
    """The method that the flags ask for, or else the one that suits the rows."""
    has_pool = bool(data.pool) or settings.steps == 0
    can_be_linear = bool(data.labels and data.train) and not must_be_one_prompt
    if (settings.classes or settings.multi_label) and not must_be_one_prompt:
        return Default("embedding", "--classes is given" if settings.classes else "--multi_label is given")
    if (settings.sentence_model or settings.teacher) and can_be_linear:
        return Default("combined", "--sentence_model is given" if settings.sentence_model else "--teacher is given")
    if settings.prompt_model and can_be_linear:
        return Default("cotraining", "--prompt_model is given")
    if not can_be_linear or settings.steps == 0:
        return defaults.one_prompt(has_pool, "these settings need a prompt")

    usual = _for_the_rows(settings, data, models)
    method = registry.METHODS[usual.value]
    has_usual_model = settings.model in (None, *method.candidates(models))
    if settings.contrastive_steps and not (has_usual_model and "contrastive_steps" in method.own_flags):
        return Default("embedding", "--contrastive_steps is given")
    if has_usual_model:
        return usual
    if settings.template or settings.label_words or _has(settings.model, "masked_lm"):
        return defaults.one_prompt(has_pool, "--model is to fill a prompt")
    if data.text_count == 2 and _has(settings.model, "classifier"):
        return Default("cross_encoder", "the rows are pairs, and --model has a head for them")
    return Default("embedding", "--model has no masked-LM head")


def _for_the_rows(settings: TrainSettings, data: Data, models: Models) -> Default:
    """The method for rows with classes, if `--model` is one of the usual ones or is left out."""
    if _changed(settings, _SELF_TRAINING):
        return defaults.one_prompt(bool(data.pool), "these settings need a prompt")
    usual = defaults.method(
        len(data.labels),
        is_pair=data.text_count == 2,
        is_english=models is shared_defaults.ENGLISH,
        labelled_rows=len(data.labelled_rows),
        pool_rows=len(data.pool),
        wants_prompt=bool(_changed(settings, PROMPT)),
    )
    if usual.value != "cotraining":
        return usual
    if settings.model == models.prompt:
        return Default("combined", "--model is to fill a prompt, and there is a pool")
    if settings.model is None and combined.usual_teacher(settings, data).value:
        return Default("combined", "the classes are hard to tell apart, and a prompt then learns the pool best")
    if settings.model is None and cotraining.has_lopsided_pool(settings, data):
        return Default("combined", "the pool is mostly of one class, and a prompt then learns it best")
    return usual


def _has(model: str, head: str) -> bool:
    return loading.open_model(model, with_pipeline=False).has(head)


def _changed(settings: TrainSettings, names: Iterable[str]) -> list[str]:
    """Those of the settings `names` that have been typed with another value than their default."""
    return [
        name for name in names if name in settings.given and getattr(settings, name) != getattr(TrainSettings, name)
    ]
