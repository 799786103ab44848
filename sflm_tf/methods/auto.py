"""Picks the method and the models that no flag names. The same rows always get the same choice."""

from collections.abc import Iterable

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings import defaults as shared_defaults
from bert_zoo.settings.defaults import Models
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading
from bert_zoo.tokenization import language
from sflm_tf import defaults
from sflm_tf.data import Data
from sflm_tf.methods import registry
from sflm_tf.prompts.syntax import CHINESE_WORD
from sflm_tf.settings import PROMPT, SELF_TRAINING, TrainSettings

_POOL_ROWS_TO_TELL_THE_LANGUAGE = 200
# A linear head estimates its pool's shares too, so that flag says nothing of the method.
_SELF_TRAINING = ("mu", *(name for name in SELF_TRAINING if name != "estimate_prior"))


def resolve(settings: TrainSettings, data: Data, must_be_one_prompt: bool = False) -> TrainSettings:
    """Fills in `method`, `model` and `sentence_model`.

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
            if getattr(settings, name) and other is not method:
                raise UserError(f"--{name} is only for --method={other.name}, but the method is {method.name}.")
    if idle := _changed(settings, (name for name in method.idle_flags if name != "estimate_prior")):
        flags = ", ".join(f"--{name}" for name in idle)
        log.warning(
            "With --method=%s, %s can have no effect. Leave that out, or use --method=sflm.", method.name, flags
        )
    reason = f"the texts are {models.language}"
    return settings.with_defaults(
        **{flag: Default(name, reason) for flag, name in method.default_models(models).items()}
    )


def _models_for(settings: TrainSettings, data: Data) -> Models:
    """Goes by the language of the rows. A zero-shot run has only its template to go by."""
    if data.train is None:
        template = settings.template or (data.task.prompt.template if data.task and data.task.prompt else "")
        return shared_defaults.models_for("zh" if CHINESE_WORD.search(template) else "en")
    rows = [*data.train.examples, *data.pool_sample(_POOL_ROWS_TO_TELL_THE_LANGUAGE)]
    return shared_defaults.models_for(language.of([text for row in rows for text in row.texts]))


def _method(settings: TrainSettings, data: Data, models: Models, must_be_one_prompt: bool) -> Default:
    """The method that the flags ask for, or else the one that suits the rows."""
    has_pool = bool(data.pool) or settings.steps == 0
    can_be_linear = bool(data.labels and data.train) and not must_be_one_prompt
    if settings.sentence_model and can_be_linear:
        return Default("combined", "--sentence_model is given")
    if settings.contrastive_steps and can_be_linear:
        return Default("embedding", "--contrastive_steps is given")
    if not can_be_linear or settings.steps == 0:
        return defaults.one_prompt(has_pool, "these settings need a prompt")

    wants_prompt = bool(_changed(settings, PROMPT))
    is_english = models is shared_defaults.ENGLISH
    usual = defaults.method(len(data.labels), data.text_count == 2, is_english, len(data.pool), wants_prompt)
    if _changed(settings, _SELF_TRAINING):
        usual = defaults.one_prompt(has_pool, "these settings need a prompt")
    if settings.model in (None, registry.METHODS[usual.value].default_models(models)["model"]):
        return usual
    if settings.template or settings.label_words or _has_masked_lm(settings.model):
        return defaults.one_prompt(has_pool, "--model is to fill a prompt")
    return Default("embedding", "--model has no masked-LM head")


def _has_masked_lm(model: str) -> bool:
    return loading.open_model(model, with_pipeline=False).has("masked_lm")


def _changed(settings: TrainSettings, names: Iterable[str]) -> list[str]:
    """Those of the settings `names` that have been typed with another value than their default."""
    return [
        name for name in names if name in settings.given and getattr(settings, name) != getattr(TrainSettings, name)
    ]
