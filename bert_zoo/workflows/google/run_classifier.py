"""Google's run_classifier.py: fine-tunes, evaluates and predicts on a GLUE, CLUE or XNLI task."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from bert_zoo import kinds
from bert_zoo.corpus import records
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs import labelled, tasks
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.kinds.base import TrainingRows
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings import config_files
from bert_zoo.settings.google import RunClassifier
from bert_zoo.tables import table
from bert_zoo.tables.rows import is_blank
from bert_zoo.training import loop
from bert_zoo.training.starting_point import StartingPoint
from bert_zoo.workflows.google import inputs
from bert_zoo.workflows.google.estimator import Estimator

# Google's script fixes these for the head, whatever the config says.
_HEAD_DROPOUT = 0.1
_HEAD_INITIALIZER_RANGE = 0.02

_RECORD_FILES = {"train": "train.tf_record", "dev": "eval.tf_record", "test": "predict.tf_record"}
# Each split's file, and its columns of premise, hypothesis and label.
_XNLI_FILES = {"train": ("multinli/multinli.train.zh.tsv", (0, 1, 2)), "dev": ("xnli.dev.tsv", (6, 7, 1))}


def run(flags: RunClassifier) -> dict[str, float] | None:
    is_wanted = {"train": flags.do_train, "dev": flags.do_eval, "test": flags.do_predict}
    if not any(is_wanted.values()):
        raise UserError("Pass at least one of --do_train, --do_eval and --do_predict.")
    estimator = Estimator(flags)
    splits = {name: _read(flags, name) for name in is_wanted if is_wanted[name]}
    estimator.inputs += [flags.vocab_file, *(split.path for split in splits.values())]
    any_split = next(iter(splits.values()))

    tokenizer = inputs.tokenizer(flags.vocab_file, flags.do_lower_case, flags.init_checkpoint)
    start = inputs.start(flags, tokenizer)
    template = start.card.plain_template(pair=any_split.texts == 2)
    formatter = Formatter(tokenizer, template, flags.max_seq_length)
    card = dataclasses.replace(
        start.card, kind="classifier", template=template, labels=any_split.labels, metrics=("accuracy",)
    )
    steps = _count_steps(flags, splits["train"]) if flags.do_train else 1
    warmup = int(steps * flags.warmup_proportion)
    make = functools.partial(_classifier, classes=len(card.labels))
    model = estimator.load(StartingPoint(card, start.stored), make, "classifier", steps, warmup)

    rows = {}
    for name, split in splits.items():
        rows[name] = batching.encode(formatter, split.examples, split.path)
        _write_records(estimator.result_file(_RECORD_FILES[name]), rows[name], split.targets, flags.max_seq_length)
    if flags.do_train:
        training_rows = TrainingRows(rows["train"] | {"labels": tf.constant(splits["train"].targets)})
        batches = training_rows.batches(flags.train_batch_size, flags.seed, shuffle=True)
        plan = loop.TrainingPlan(title="Fine-tuning", steps=steps, batches=batches, length=flags.max_seq_length)
        estimator.train(card, plan, has_vocabulary=True)

    runner = Runner(functools.partial(kinds.of(card).outputs, model))
    if flags.do_predict:
        probabilities = runner(rows["test"], flags.predict_batch_size)["probabilities"]
        lines = ["\t".join(map(str, row)) + "\n" for row in probabilities]
        files.write_text(estimator.result_file("test_results.tsv"), "".join(lines))
    if not flags.do_eval:
        return None
    probabilities = runner(rows["dev"], flags.eval_batch_size)["probabilities"]
    return estimator.write_results(_scores(probabilities, np.array(splits["dev"].targets), flags.eval_batch_size))


def _count_steps(flags: RunClassifier, train: Labelled) -> int:
    steps = int(len(train.examples) / flags.train_batch_size * flags.num_train_epochs)
    if steps == 0:
        raise UserError(f"{train.path}: its rows make no whole step. Lower --train_batch_size, or train for longer.")
    return steps


def _classifier(backbone: Backbone, classes: int) -> Classifier:
    model = Classifier(backbone, classes)
    model.dropout_rate = _HEAD_DROPOUT
    model.head.kernel.assign(model.head.kernel * (_HEAD_INITIALIZER_RANGE / backbone.config.initializer_range))
    return model


def _scores(probabilities: np.ndarray, targets: np.ndarray, batch_size: int) -> dict[str, float]:
    """Google's figures for probabilities [rows, classes]. `eval_loss` is the mean over rows, `loss` over batches."""
    of_true_class = probabilities[np.arange(len(targets)), targets]
    losses = -np.log(np.maximum(of_true_class, 1e-38))
    batch_losses = [losses[start : start + batch_size].mean() for start in range(0, len(losses), batch_size)]
    return {
        "eval_accuracy": float(np.mean(probabilities.argmax(axis=1) == targets)),
        "eval_loss": float(np.mean(losses)),
        "loss": float(np.mean(batch_losses)),
    }


def _read(flags: RunClassifier, split: str) -> Labelled:
    """One split of the task. Test rows all get the first label, as in Google's script."""
    name = flags.task_name.lower().replace("-", "")
    if name == "xnli":
        return _read_xnli(locate(flags.data_dir), split)
    shipped = [task for task in config_files.shipped("tasks") if task.startswith(("glue/", "clue/"))]
    full_names = {task.partition("/")[2]: task for task in shipped}
    if name not in full_names:
        raise UserError(f"--task_name: unknown task '{flags.task_name}'. {suggest(name, [*full_names, 'xnli'])}")
    task = tasks.load(full_names[name])
    if not task.labels:
        raise UserError(f"--task_name: {name} has no classes. Use `bert-zoo finetune --task={full_names[name]}`.")
    if split != "test":
        return labelled.read_task(task, flags.data_dir, split)
    file = task.open(str(task.path(flags.data_dir, split)), test=True)
    return Labelled(file.path, [example._replace(label=task.labels[0]) for example in file], task.labels)


def _read_xnli(folder: Path, split: str) -> Labelled:
    """XNLI's Chinese rows. Its two files differ in their columns, so no task file describes it."""
    if split == "test":
        raise UserError("--do_predict: xnli has no test split.")
    name, columns = _XNLI_FILES[split]
    file = table.open_unquoted(str(folder / name))
    examples = []
    for line, cells in file.rows():
        is_header = line == 1
        if is_header or is_blank(cells) or (split == "dev" and cells[0] != "zh"):
            continue
        if len(cells) <= max(columns):
            raise UserError(f"{file.path}, line {line}: {len(cells)} columns, where {max(columns) + 1} are needed.")
        premise, hypothesis, label = (cells[index] for index in columns)
        if label == "contradictory":  # the training file's spelling
            label = "contradiction"
        examples.append(Example((premise, hypothesis), label, line))
    return Labelled(file.path, examples, tasks.load("glue/mnli").labels)


def _write_records(path: Path, rows: Rows, labels: Sequence[int], length: int) -> None:
    """Writes the padded records that Google's script leaves in `output_dir`. Training here does not read them."""
    token_ids = rows["token_ids"].to_tensor(shape=[None, length]).numpy()
    segment_ids = rows["segment_ids"].to_tensor(shape=[None, length]).numpy()
    mask = tf.sequence_mask(rows["token_ids"].row_lengths(), length, tf.int32).numpy()
    with files.staged(path) as temporary, tf.io.TFRecordWriter(str(temporary)) as writer:
        for row, label in enumerate(labels):
            features = {
                "input_ids": token_ids[row].tolist(),
                "input_mask": mask[row].tolist(),
                "segment_ids": segment_ids[row].tolist(),
                "label_ids": [label],
                "is_real_example": [1],
            }
            writer.write(records.serialize(features))
