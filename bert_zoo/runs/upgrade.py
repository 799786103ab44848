"""Reads the runs of earlier releases as today's. No other code knows what those releases did.

Version 1 of run.json has an `identity`, in which settings and fingerprints are mixed, and some `notes`. It lacks the
settings that came later, and those that a default had filled in. The values here must never follow today's defaults.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bert_zoo.fileio import files, ledger
from bert_zoo.store import loading
from bert_zoo.tokenization import piece_learning, vocabulary
from bert_zoo.tokenization.wordpiece import WordPiece

Values = dict[str, Any]

_FINGERPRINTS = ("tokenizer", "baseline", "teacher_length")  # and every key that ends in sha256
_ROWS = {
    "follows_rows": False,
    "dev_rules": {"fraction": 0.1, "most_rows": 5000, "fewest_to_split": 50, "fewest_to_choose": 1}
    | {"duplicates": "spelling"},
}
_TRAINING = _ROWS | {"accumulation": 1}
# For each command, what a run did if it has not stored the setting.
_MISSING: dict[str, Values] = {
    "data": {"next_sentence": True, "whole_word_masking": False, "sheet": None},
    "pretrain": _TRAINING
    | {"weights": [], "next_sentence": True, "training_mask_rate": None, "dropout": True, "optimizer": "adam"}
    | {"adam_beta1": 0.9, "adam_beta2": 0.999},
    "finetune": _TRAINING
    | {"dev_fraction": 0, "keep": "last", "metric": None, "class_weights": None, "calibrate": False}
    | {"long_text": "start", "tagging": False, "eval_steps": None, "retrieval": False, "ranking": False},
    "distill": _TRAINING,
    "compare": _ROWS | {"rate_factors": [], "search_keeps_warmup": False},
    "split": {"skips_duplicates": False},
    "sflm train": _TRAINING | {"estimate_prior": False, "calibrate": False},
    "sflm experiment": _ROWS | {"estimate_prior": False},
}
# A few-shot run stored only its model's size. These were the default prompt model and sentence encoder with that size.
_ENGLISH = ("hf://FacebookAI/roberta-base", "hf://sentence-transformers/all-mpnet-base-v2")
_OTHER = ("hf://FacebookAI/xlm-roberta-base", "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
_CHINESE = ("hf://google-bert/bert-base-chinese", _OTHER[1])
_MODELS_BY_VOCABULARY_SIZE = {50_265: _ENGLISH, 30_527: _ENGLISH, 21_128: _CHINESE, 250_002: _OTHER, 250_037: _OTHER}

# The first releases kept no ledger. A run that resumes adopts the names that its command needs, and these.
UNLISTED_FILES = {
    "benchmark": ("models/*-#/run.json",),
    "sflm experiment": ("models/*-*-#-*/#/run.json", "models/*-*-#-*/dev_scores.json"),
    "relabel": ("*/#/run.json",),
}


def from_version_1(folder: Path, stored: Values) -> Values:
    """The fields of a `Record`, for the contents of the run.json in `folder`."""
    command, identity, notes = stored["command"], stored["identity"], stored["notes"]
    if command == "sflm experiment":
        return without_run_file(folder, command) or _split(command, {})
    run = _split(command, identity)
    settings = run["settings"]
    settings |= _casing(identity)
    if "steps" in notes:  # it has begun to train
        run["notes"] = {"steps": notes["steps"]}
        settings |= {"steps": notes["steps"], "warmup_steps": notes["warmup_steps"], "xla": notes.get("xla", False)}
        if settings["precision"] == "auto":
            settings["precision"], run["reasons"]["precision"] = notes.get("precision", "float32"), ""
    if command in _FURTHER:
        _FURTHER[command](run, identity, notes, folder)
    # These stood for a default that only the rows or the devices can tell.
    for name in ("keep", "dev_fraction", "metric", "warmup_steps", "precision"):
        if command not in ("benchmark", "compare") and settings.get(name) in (None, "auto"):
            settings.pop(name, None)
    return run


def settings_added_later(command: str, settings: Values) -> Values:
    """What a run of any version did, if it has not stored these. Only a run for search corrected Adam's bias."""
    is_search = settings.get("retrieval") or settings.get("ranking")
    one_rate = {"optimizer": "adamw" if is_search else "adam", "head_learning_rate": None}
    few_shot = {"evens_classes": False, "balanced_loss": False, "tunes_for_few_classes": False}
    by_command: dict[str, Values] = {
        "finetune": one_rate | {"stop_early": False, "blank_as_pair": False},
        "benchmark": {"blank_as_pair": False},
        "distill": one_rate,
        "relabel": {"optimizer": "adam"},
        "sflm train": few_shot | {"teacher": None, "row_cost": 1.0, "contrastive_steps": 0, "tries_tuning": False},
        "sflm experiment": few_shot | {"published_splits": False},
        "compare": {"finetune_optimizer": "adam", "search_confirms": False},
    }
    return by_command.get(command, {})


def without_run_file(folder: Path, command: str) -> Values | None:
    """The fields of a `Record`, for the two commands that kept their settings elsewhere. None if there are none."""
    if command == "relabel":
        first_folds = [folder / name for name in ledger.find(folder, ["*/0/run.json"])]
        return _relabelling(max(first_folds, key=lambda path: path.stat().st_mtime)) if first_folds else None
    if command == "sflm experiment" and (folder / "results.json").is_file():
        with files.versioned_json(folder / "results.json", 1) as results:
            return _experiment(dict(results["settings"])) if results["settings"] else None
    return None


def relearned_vocabulary(fingerprints: Values, texts: Sequence[str], source: str) -> WordPiece:
    """The vocabulary that a run learned from `texts`, but had not written yet. There were two ways to learn one."""
    casing = fingerprints["tokenizer"]
    arguments = (texts, 8000, casing.get("lower_case", True), source, casing.get("strip_accents"))
    tokenizer = vocabulary.learn_tokenizer(*arguments, learner=piece_learning.by_merging)
    if tokenizer.fingerprint == fingerprints["vocabulary_sha256"]:
        return tokenizer
    return vocabulary.learn_tokenizer(*arguments, learner=piece_learning.by_googles_search)


def _split(command: str, identity: Values) -> Values:
    names = [name for name in identity if name in _FINGERPRINTS or name.endswith("sha256")]
    if isinstance(identity.get("encoder"), dict):  # a whole config, and not the flag's value
        names.append("encoder")
    settings = _MISSING.get(command, {}) | {name: value for name, value in identity.items() if name not in names}
    fingerprints = {name: identity[name] for name in names}
    return {"command": command, "settings": settings, "reasons": {}, "fingerprints": fingerprints, "notes": {}}


def _data(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    run["settings"] |= identity.get("reading", {"text_column": None, "split_sentences": False})
    if "reading" not in identity:
        run["fingerprints"]["formats"] = ["text"]


def _pretraining(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    if identity["masked_lm_prob"] == 0.15:
        run["reasons"]["masked_lm_prob"] = ""


def _finetuning(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    run["settings"]["standardises_scores"] = "keep" in identity
    if identity.get("early_stopping"):
        run["settings"]["keep"] = "best"


def _distillation(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    if identity["default_student"]:
        run["settings"]["default_student"] = dict(zip(("model", "layers"), identity["default_student"], strict=True))


def _few_shot(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    settings, method = run["settings"], identity["method"]
    if "steps" in identity:  # PET's
        run["fingerprints"]["steps"] = identity["steps"]
    if "first_steps" in notes:
        settings["supervised_steps"] = int(identity["supervised_share"] * notes["first_steps"])
    if models := _MODELS_BY_VOCABULARY_SIZE.get(identity["encoder"]["vocab_size"]):
        settings["model"] = models[method == "embedding"]
        settings["sentence_model"] = models[1] if method == "combined" else None


def _benchmark(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    if identity["precision"] == "the suite's":
        run["settings"]["precision"] = None
    for name in ledger.find(folder, UNLISTED_FILES["benchmark"])[:1]:
        run["settings"] |= _casing(files.read_json(folder / name).get("identity", {}))


def _comparison(run: Values, identity: Values, notes: Values, folder: Path) -> None:
    run["notes"]["identity"] = identity  # each of its results holds a hash of this
    for name in ledger.find(folder, [f"encoders/{identity['baseline']}.json"]):
        run["settings"] |= _casing(files.read_json(folder / name)["start"])


def _casing(identity: Values) -> Values:
    return {name: value for name, value in identity.get("tokenizer", {}).items() if name == "lower_case"}


def _relabelling(first_fold: Path) -> Values | None:
    identity = files.read_json(first_fold).get("identity")
    if identity is None:
        return None
    settings = {name: identity[name] for name in ("seed", "batch_size", "learning_rate", "max_length")}
    return _split("relabel", _ROWS | settings | _casing(identity) | {"folds_folder": first_fold.parents[1].name})


def _experiment(settings: Values) -> Values:
    if "lower_case" not in settings:  # it took whatever its checkpoint said
        tokenizer = loading.open_model(settings["model"], with_pipeline=False).card.tokenizer
        settings["lower_case"] = tokenizer.lower_case
    fingerprints = {name: settings.pop(name) for name in ("grid", "sweep")}
    fingerprints |= {name: settings[name] for name in ("model", "steps", "similarity_filter") if name in settings}
    fingerprints["set"] = json.dumps(settings["set"], sort_keys=True)
    return _split("sflm experiment", settings) | {"fingerprints": fingerprints}


_FURTHER: dict[str, Callable[[Values, Values, Values, Path], None]] = {
    "data": _data,
    "pretrain": _pretraining,
    "finetune": _finetuning,
    "distill": _distillation,
    "sflm train": _few_shot,
    "benchmark": _benchmark,
    "compare": _comparison,
}
