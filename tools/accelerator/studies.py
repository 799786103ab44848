"""The runs of each study. A job is some runs that one process carries out in order."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo.inputs import tasks
from bert_zoo.workflows.benchmark import suites

Flags = dict[str, Any]


class Run(NamedTuple):
    """One training command.

    Attributes:
        name: Its parts, between dots, are the study, what is compared, and last the seed.
        command: `finetune`, `pretrain`, or `experiment` with one task, method and seed.
        flags: The keywords of that command's Python function.
        starts_from: The name of an earlier run of the job, whose trained encoder replaces this one's first weights.
        counts_flops: Whether to count the arithmetic of a step, for which the CPU has to take one.
        chooses_step: Whether the step with the best dev accuracy is scored too, beside the last.
    """

    name: str
    command: str
    flags: Flags
    starts_from: str | None = None
    counts_flops: bool = False
    chooses_step: bool = False


Jobs = dict[str, list[Run]]

ENCODERS = ("origin", "bort", "convbert", "dense", "ngram", "relative", "rnn", "rnn_in", "textcnn", "modern")
CONTROL = "none"  # Origin with no pre-training
FEW_SHOT_TASKS = ("sst2", "sst5", "mr", "cr", "mpqa", "subj", "mnli", "snli", "qnli", "rte", "mrpc")
FEW_SHOT_RECIPES: dict[str, Flags] = {
    "few_shot": {},
    "whole_model": {"train_layers": 0, "learning_rate": 1e-5, "demonstrations": True, "draws": 2},
    "paper": {"config": "paper", "draws": 4},
}

_SEEDS = (0, 1, 2)
_SPLITS = (13, 21, 42)
_TO_BEGIN_AS_BERT: dict[str, Flags] = {"relative": {"use_absolute_positions": True}, "dense": {"dense_mode": "concat"}}
_CASED, _CHINESE = "hf://google-bert/bert-base-cased", "hf://google-bert/bert-base-chinese"
_ROBERTA = "hf://FacebookAI/roberta-base"


def jobs(data: Path, records: Path) -> Jobs:
    """Every job by name. `records` holds the records for pre-training."""
    studies = (_benchmarks, _from_bert, _from_scratch, _race, _few_shot, _speed)
    return {name: runs for study in studies for name, runs in study(data, records).items()}


def _task(name: str, *folders: Path) -> Flags:
    """The flags of a task, whose folder is in one of the `folders`."""
    found = (tasks.folder_in(str(above), name, tasks.load(name)) for above in folders)
    return {"task": name, "data_dir": next(folder for folder in found if folder)}


def _benchmarks(data: Path, _: Path) -> Jobs:
    """BERT-base with the recipes of `benchmark`, on the tasks that have a published score for our rows."""
    three_seeds = ("glue/cola", "glue/stsb", "glue/mrpc", "glue/rte", "glue/wnli", "clue/ocnli", "clue/cluewsc")
    one_seed = ("glue/sst2", "clue/afqmc", "clue/tnews")
    found: Jobs = {}
    for task in (*three_seeds, *one_seed):
        suite, job = task.split("/")[0], task.replace("/", ".")
        recipes = suites.load(suite)
        flags = _task(task, data / suite) | recipes.settings | recipes.tasks[task].settings
        flags["model"] = _CASED if suite == "glue" else _CHINESE
        seeds = _SEEDS if task in three_seeds else _SEEDS[:1]
        chooses = task == "clue/cluewsc"  # its published score is that of the best step
        flags |= {"eval_steps": 100} if chooses else {}
        found[job] = [Run(f"{job}.{seed}", "finetune", flags | {"seed": seed}, chooses_step=chooses) for seed in seeds]
    return found


def _two_stages(name: str, seed: int, pretraining: Flags, finetuning: Flags) -> list[Run]:
    first = Run(f"{name}.pretraining.{seed}", "pretrain", pretraining | {"seed": seed}, counts_flops=seed == 0)
    return [first, Run(f"{name}.tnews.{seed}", "finetune", finetuning | {"seed": seed}, starts_from=first.name)]


def _from_bert(data: Path, records: Path) -> Jobs:
    """The encoder paper's size, from the first layers of `bert-base-chinese`, with some further pre-training."""
    found: Jobs = {}
    for encoder in ENCODERS:
        start = {"model": _CHINESE, "encoder": encoder, "set": _TO_BEGIN_AS_BERT.get(encoder, {}), "batch_size": 64}
        pretraining = start | {"data": records / "berts_vocabulary", "steps": 1000, "learning_rate": 1e-4}
        finetuning = start | _task("clue/tnews", data / "clue") | {"epochs": 2, "max_length": 64, "learning_rate": 5e-5}
        job = f"from_bert.{encoder}"
        seeds = _SEEDS if encoder in ("origin", "rnn", "rnn_in") else _SEEDS[:1]
        found[job] = [run for seed in seeds for run in _two_stages(job, seed, pretraining, finetuning)]
    return found


def _size(encoder: str, layers: int = 3) -> Flags:
    """A third of the paper's widths."""
    if encoder in ("bort", "dense"):
        return {"num_hidden_layers": layers + 1, "hidden_size": 336, "num_attention_heads": 6, "intermediate_size": 256}
    inner = 680 if encoder == "modern" else 1024  # its three maps have about as many weights as Origin's two
    return {"num_hidden_layers": layers, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": inner}


def stages_from_scratch(encoder: str, data: Path, records: Path) -> tuple[Flags, Flags]:
    """The flags of pre-training and of fine-tuning."""
    start = {"encoder": encoder, "set": _size(encoder), "batch_size": 128}
    pretraining = start | {"data": records / "own_vocabulary", "config": "efficient_pretrain", "steps": 3000}
    finetuning = start | _task("clue/tnews", data / "clue") | {"vocab": records / "vocab.txt", "optimizer": "adamw"}
    return pretraining, finetuning | {"epochs": 2, "max_length": 64, "learning_rate": 3e-4}


def _from_scratch(data: Path, records: Path) -> Jobs:
    found: Jobs = {}
    for encoder in ENCODERS:
        job, stages = f"from_scratch.{encoder}", stages_from_scratch(encoder, data, records)
        found[job] = [run for seed in _SEEDS for run in _two_stages(job, seed, *stages)]
    finetuning = stages_from_scratch("origin", data, records)[1]
    job = f"from_scratch.{CONTROL}"
    controls = [Run(f"{job}.tnews.{seed}", "finetune", finetuning | {"seed": seed}) for seed in _SEEDS]
    at_half = finetuning | {"learning_rate": finetuning["learning_rate"] / 2}
    return found | {job: [*controls, Run(f"{job}.tnews_at_half.0", "finetune", at_half)]}


def _race(_: Path, records: Path) -> Jobs:
    """How many steps `efficient_pretrain` needs to reach the held-out loss of Google's recipe."""
    shared = {"data": records / "pairs", "set": _size("origin", layers=2), "batch_size": 32}
    googles = [shared | {"encoder": "origin", "steps": 8000, "learning_rate": rate} for rate in (5e-4, 1e-3, 2e-3)]
    efficient = [shared | {"config": "efficient_pretrain", "steps": steps} for steps in (500, 1000, 2000, 4000)]
    return {
        "race.google": [Run(f"race.google.{number}.0", "pretrain", each) for number, each in enumerate(googles)],
        "race.efficient": [Run(f"race.efficient.{each['steps']}.0", "pretrain", each) for each in efficient],
    }


def _experiment(job: str, data: Path, task: str, method: str, flags: Flags) -> Jobs:
    """RoBERTa-base on each split. The paper's pools are balanced, so their shares are not estimated."""
    shared = {"model": _ROBERTA, "data_dir": [str(data / "lm-bff"), str(data / "glue")], "estimate_prior": False}
    flags = shared | {"tasks": [f"fewshot/{task}"], "methods": [method]} | flags
    chooses = "config" in flags  # a brief run ends before its first dev score
    return {
        job: [Run(f"{job}.{seed}", "experiment", flags | {"seeds": [seed]}, chooses_step=chooses) for seed in _SPLITS]
    }


def _few_shot(data: Path, _: Path) -> Jobs:
    """The SFLM paper's Table 1 by each recipe."""
    found: Jobs = {}
    for (recipe, flags), task in itertools.product(FEW_SHOT_RECIPES.items(), FEW_SHOT_TASKS):
        scored = {"published_splits": True} | ({"score_rows": 1000} if task in ("mnli", "snli", "qnli") else {})
        for method in ("ft", "lmbff", "sflm") if recipe == "few_shot" else ("lmbff", "sflm"):
            found |= _experiment(f"{recipe}.{task}.{method}", data, task, method, flags | scored)
    return found


def _speed(data: Path, records: Path) -> Jobs:
    """BERT-base with new weights, since those make no difference to the time."""
    size = {"encoder": "origin", "set": {"num_hidden_layers": 12}, "batch_size": 32, "steps": 100}
    english = size | {"vocab": _CASED}
    runs = {
        "sst2": ("finetune", english | _task("glue/sst2", data / "glue")),
        "qnli": ("finetune", english | _task("glue/qnli", data / "glue")),
        "pretrain": ("pretrain", size | {"data": records / "pairs", "batch_size": 128}),
    }
    return {f"speed.{name}": [Run(f"speed.{name}.0", *run)] for name, run in runs.items()}
