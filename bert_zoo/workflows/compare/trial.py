"""What all runs of a comparison have in common, and one run: an encoder with a seed."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from bert_zoo import config, files
from bert_zoo.errors import UserError, suggest
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.settings import CompareSettings, FinetuneSettings, PretrainSettings
from bert_zoo.training import checkpoints, journal
from bert_zoo.training import strategy as strategies
from bert_zoo.training.selection import LOWER_IS_BETTER
from bert_zoo.workflows import finetune, fit, metrics, pretrain
from bert_zoo.workflows.compare import significance
from bert_zoo.workflows.compare.entrants import Entrant
from bert_zoo.workflows.predictor import Model

_FEWEST_DEV_ROWS = 4
_NOT_PASSED_ON = ("config", "overwrite", "steps", "warmup_steps")


class Trial:
    def __init__(self, settings: CompareSettings) -> None:
        self.settings, self.strategy = settings, strategies.create(settings, one_process="A comparison")
        own = self._for(FinetuneSettings)
        self.task, train, dev = finetune.read(own)
        if not isinstance(train, Labelled):
            raise UserError(f"--task={settings.task}: `compare` takes classes or scores, not a reading task.")
        if dev is None:
            train, dev = finetune.hold_out(train, own)
        if not isinstance(dev, Labelled) or len(dev.examples) < _FEWEST_DEV_ROWS:
            raise UserError(f"{train.path}: too few rows to compare on. Give --dev, with {_FEWEST_DEV_ROWS} or more.")
        self.train, self.dev = train, dev
        rising = [name for name in metrics.choices(train.labels, train.separator) if name not in LOWER_IS_BETTER]
        self.metric = settings.metric or (self.task.metrics if self.task else rising)[0]
        if self.metric not in rising:
            raise UserError(f"--metric: '{self.metric}' cannot be compared here. {suggest(self.metric, rising)}")

    def first_stage(self, entrant: Entrant, seed: int, steps: int, output: Path) -> fit.Training:
        """Pre-training, or for want of `--data` fine-tuning."""
        start = {"encoder": entrant.encoder, "set": entrant.changes, "seed": seed, "output": str(output)}
        if not self.settings.data:
            return self._finetuning(**start)
        own = self._for(PretrainSettings, **start, steps=steps, warmup_steps=self.settings.warmup_steps)
        return pretrain.prepare(dataclasses.replace(own, max_length=None), self.strategy)

    def run(self, entrant: Entrant, seed: int, steps: int, folder: Path) -> dict[str, Any]:
        """Each stage resumes. The dev rows are scored once, at the end, and choose nothing."""
        base, tuned = folder / "pretrained", folder / "finetuned"
        fit.fit(self.first_stage(entrant, seed, steps, base if self.settings.data else tuned))
        if self.settings.data:
            fit.fit(self._finetuning(model=str(base), set=None, vocab=None, seed=seed, output=str(tuned)))
        answers, truth = Model(str(tuned))._answers(self.dev.examples, self.dev.path), np.asarray(self.dev.targets)

        def score(rows: Any, warn: bool = False) -> float:
            return round(metrics.score(answers[rows], truth[rows], [self.metric], warn)[self.metric], 8)

        for stage in (base, tuned):
            files.remove(stage / checkpoints.FOLDER)
        return {
            "steps": steps,
            "score": score(slice(None), warn=True),
            "left_out": significance.left_out(score, len(truth)),
            "pretraining": journal.summary(base),
            "finetuning": journal.summary(tuned),
        }

    def _finetuning(self, **start: Any) -> fit.Training:
        settings = self.settings
        own = self._for(
            FinetuneSettings,
            **start,
            batch_size=settings.finetune_batch_size or settings.batch_size,
            learning_rate=settings.finetune_learning_rate or settings.learning_rate,
            dev_fraction=0,
            metric=None,
        )
        return finetune.prepare(own, self.strategy, self.task, self.train, None)

    def _for(self, command: Any, **own: Any) -> Any:
        """Another command's settings: ours of the same name, and then `own`."""
        names = {field.name for field in dataclasses.fields(command)}.difference(_NOT_PASSED_ON)
        shared = {name: value for name, value in dataclasses.asdict(self.settings).items() if name in names}
        return config.build(command, shared | own, None)
