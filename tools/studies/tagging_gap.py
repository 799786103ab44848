"""Finds what sets our tagger's score apart from PyTorch's: step by step, and then one change at a time.

python -m tools.studies.tagging_gap --train=train.conll --test=test.conll --output=tagging-gap.json

It needs the extras `parity` and `test`. Both files are CoNLL's columns, with tabs between them.
"""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from absl import app, flags

from bert_zoo import kinds
from bert_zoo.fileio import files
from bert_zoo.inference.predictor import Predictor
from bert_zoo.kinds.base import Expected
from bert_zoo.runs import output_file
from bert_zoo.settings.commands import FileSettings
from bert_zoo.training.run import Training, free_memory
from tools.speed import race
from tools.studies import pytorch_tagger, tagging_steps

_TRAIN = flags.DEFINE_string("train", None, "The sentences to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The sentences to score.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for the figures.", required=True)
_MODEL = flags.DEFINE_string("model", "google/bert_uncased_L-2_H-128_A-2", "A BERT on the Hugging Face hub.")
_RATE = flags.DEFINE_float("learning_rate", 3e-4, "The peak learning rate.")
_STEPS = flags.DEFINE_integer("steps", 420, "Training steps.")
_SEEDS = flags.DEFINE_integer("seeds", 2, "How many seeds each recipe is trained with.")

_BATCH_SIZE = 16
_STEPS_SIDE_BY_SIDE = 50
# For each of our runs, what it takes from PyTorch's recipe, and its `--set`.
_RUNS: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "ours": ((), {}),
    **{difference: ((difference,), {}) for difference in tagging_steps.DIFFERENCES},
    "head_dropout": ((), {"classifier_dropout": 0.2}),
    "all_differences": (tagging_steps.DIFFERENCES, {}),
}


class Study:
    """The rows that all runs share, and how each side is trained and scored."""

    def __init__(self, work: Path) -> None:
        self._work = work
        self._train, self._test = pytorch_tagger.read(_TRAIN.value), pytorch_tagger.read(_TEST.value)
        tag_names = self._build(seed=0).card.labels
        self._collate = pytorch_tagger.Collator(transformers.AutoTokenizer.from_pretrained(_MODEL.value), tag_names)
        self._all_rows = self._collate(self._train)

    def side_by_side(self) -> dict[str, Any]:
        recipe = (_STEPS_SIDE_BY_SIDE, _BATCH_SIZE, _RATE.value)
        return tagging_steps.side_by_side(_MODEL.value, str(_TRAIN.value), self._collate, self._work, *recipe)

    def ours(self, name: str, seed: int) -> dict[str, float]:
        changes, encoder_changes = _RUNS[name]
        training = tagging_steps.as_in_pytorch(self._build(seed, set=encoder_changes), changes, self._all_rows)
        tagging_steps.train(training)
        return self._scores(training)

    def pytorch(self, seed: int) -> dict[str, float]:
        torch.manual_seed(seed)
        model = tagging_steps.pytorch_model(_MODEL.value, self._collate.tag_names)
        loader = torch.utils.data.DataLoader(
            self._train, _BATCH_SIZE, shuffle=True, collate_fn=self._collate, drop_last=True
        )
        pytorch_tagger.train(model, loader, _STEPS.value, _RATE.value)
        stored = tagging_steps.opened(model, self._collate.tokenizer, self._work / f"pytorch-{seed}")
        training = self._build(seed)
        stored.load_into(training.model, may_be_fresh=stored.lacks_pooler)
        return self._scores(training)

    def _build(self, seed: int, **changes: Any) -> Training:
        recipe = {"steps": _STEPS.value, "batch_size": _BATCH_SIZE, "learning_rate": _RATE.value, "seed": seed}
        return tagging_steps.build(model=f"hf://{_MODEL.value}", train=_TRAIN.value, **recipe, **changes)

    def _scores(self, training: Training) -> dict[str, float]:
        """One model's F1 as `evaluate` takes it on raw `text`, and as PyTorch's script does on the file's `words`."""
        kind = kinds.of(training.card)
        predictor = Predictor(kind, training.model, kind.formatter(training.plan.length))
        rows = kind.read(_TEST.value, FileSettings(), Expected(training.card.labels))

        def logits_of(batch: Any) -> Any:
            return training.model(tagging_steps.our_batch(batch)).numpy()

        return {
            "text": round(predictor.evaluator(rows, ["f1"])()["f1"], 4),
            "words": round(pytorch_tagger.f1_of_words(logits_of, self._test, self._collate), 4),
        }


def main(_: list[str]) -> None:
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    results = {"format_version": 1, **race.machine(), "model": _MODEL.value}
    results |= {"steps": _STEPS.value, "learning_rate": _RATE.value}
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in (*_RUNS, "pytorch")}
    with tempfile.TemporaryDirectory() as work:
        study = Study(Path(work))
        results["side_by_side"] = {"steps": _STEPS_SIDE_BY_SIDE, **study.side_by_side()}
        print(results["side_by_side"], flush=True)
        for seed in range(_SEEDS.value):
            for name, scores in runs.items():
                scores.append(study.pytorch(seed) if name == "pytorch" else study.ours(name, seed))
                print(name, seed, scores[-1], flush=True)
                free_memory()
    files.write_json(output, results | {"f1": runs})


if __name__ == "__main__":
    app.run(main)
