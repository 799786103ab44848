"""`benchmark`: fine-tunes a model on each task of a suite, and gives a table of scores and a leaderboard's zip."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bert_zoo import console
from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError, some
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs import tasks
from bert_zoo.runs import output_folder, record, study
from bert_zoo.settings import schema
from bert_zoo.settings.commands import BenchmarkSettings, FinetuneSettings
from bert_zoo.store import loading, model_folder
from bert_zoo.training import acceleration, checkpoints, starting_point
from bert_zoo.training import run as training_run
from bert_zoo.workflows import finetune
from bert_zoo.workflows.benchmark import submission, suite_task, suites
from bert_zoo.workflows.benchmark.suite_task import SuiteTask

FORMAT_VERSION = 1
RESULTS = "benchmark.json"
ZIP = "submission.zip"

_COMMAND = "benchmark"
_PREDICTIONS = "predictions"

Results = dict[str, Any]  # what benchmark.json holds
Run = dict[str, Any]  # one of its `runs`: a task, a seed and their scores


@acceleration.as_study()
def run(settings: BenchmarkSettings) -> Results:
    settings = record.resume(settings, _COMMAND)
    if not settings.seeds:
        raise UserError("--seeds: give at least one.")
    suite = suites.load(settings.suite)
    chosen = [suite_task.find(name, suite, settings.data_dir) for name in suite.chosen(settings.tasks)]
    trained = [task for task in chosen if task.is_trained]
    first_run = _run_settings(trained[0], 0, suite, settings)
    strategies.create(first_run, one_process="A benchmark")  # devices are fixed at TensorFlow's first use
    settings = starting_point.with_casing(settings, settings.model)
    cells = [_cell(task, _run_settings(task, seed, suite, settings)) for task in trained for seed in settings.seeds]
    output = _claim(settings, suite)
    results = _results_so_far(output, settings, chosen)

    def take_in_new_runs() -> None:
        by_name = {_cell_name(done["task"], done["seed"]): done for done in results["runs"]}
        results["runs"] = list((by_name | study.read_results(output.path, ("task", "seed", "score"))).values())
        files.write_json(output.path / RESULTS, results)
        _keep_only_the_best_models(results, output.path)

    with output.held():
        output.start([RESULTS, ZIP])
        finished = {_cell_name(done["task"], done["seed"]) for done in results["runs"]}
        for _ in study.run(output.path, cells, keep_models=True, finished=finished):
            take_in_new_runs()
        take_in_new_runs()
        results["summary"] = {task.name: _summary(_runs_of(results, task.name)) for task in trained}
        results["overall"] = suite.overall({name: entry["score"] for name, entry in results["summary"].items()})
        stand_ins = [f"{task.name} was trained on {task.stand_in()}." for task in trained if task.stand_in()]
        results["notes"] = [*stand_ins, *_submit(suite, chosen, results, output.path)]
        files.write_json(output.path / RESULTS, results)
    return results


def _run_settings(task: SuiteTask, seed: int, suite: suites.Suite, settings: BenchmarkSettings) -> FinetuneSettings:
    """A flag wins over the task's recipe, and that over the suite's."""
    folder = _model_folder(locate(settings.output), task.name, seed)
    return schema.derive(
        FinetuneSettings,
        settings,
        {"task": task.name, "data_dir": task.data_dir, "seed": seed, "output": str(folder)},
        without=("config", "overwrite"),
        defaults=suite.settings | task.entry.settings,
        source=settings.suite,
    )


def _cell(task: SuiteTask, settings: FinetuneSettings) -> study.Cell:
    title = f"{task.name}, seed {settings.seed}"
    return study.Cell(_cell_name(task.name, settings.seed), title, lambda _: _train_and_score(task, settings))


def _cell_name(task_name: str, seed: int) -> str:
    return f"{Path(task_name).stem}-{seed}"


def _model_folder(output: Path, task_name: str, seed: int) -> Path:
    return output / study.MODELS / _cell_name(task_name, seed)


def _claim(settings: BenchmarkSettings, suite: suites.Suite) -> output_folder.Output:
    fingerprints = {
        "model_sha256": files.digest(loading.open_model(settings.model, with_pipeline=False).weight_files),
        "suite_sha256": files.digest_json([suite.format, suite.settings]),
    }
    return output_folder.claim(settings, _COMMAND, fingerprints, [settings.model])


def _results_so_far(output: output_folder.Output, settings: BenchmarkSettings, chosen: Sequence[SuiteTask]) -> Results:
    """The runs that the folder holds. This reads every task's files, so that a bad one is found before any training."""
    results: Results = {"format_version": FORMAT_VERSION, "suite": settings.suite, "data": {}, "runs": []}
    if output.resuming and (output.path / RESULTS).is_file():
        with files.versioned_json(output.path / RESULTS, FORMAT_VERSION) as earlier:
            results |= {"data": dict(earlier["data"]), "runs": list(earlier["runs"])}
    for task in chosen:
        fingerprint = task.fingerprint()
        if results["data"].setdefault(task.name, fingerprint) != fingerprint:
            raise UserError(
                f"{settings.output}: it holds runs of {task.name} on other rows or with another recipe. "
                "Choose another --output, or pass --overwrite."
            )
        for split in task.available_tests():
            for _ in task.read_test(split).examples:
                pass
    return results


def _train_and_score(task: SuiteTask, settings: FinetuneSettings) -> Run:
    model, folder = finetune.run(settings), locate(settings.output)
    reported_split, *other_splits = task.scored_splits
    scores_of_split = {reported_split: files.read_json(folder / model_folder.SCORES)}
    for split in other_splits:
        scores_of_split[split] = model.evaluate(task=task.name, data_dir=task.data_dir, split=split)
    del model
    files.remove(folder / checkpoints.FOLDER)
    training_run.free_memory()

    shown_metrics = dict.fromkeys((*task.entry.metrics, *task.task.metrics))
    shown: dict[str, float] = {}
    counted = []
    for split, scores in scores_of_split.items():
        shown |= {task.score_name(metric, split): scores[metric] for metric in shown_metrics}
        counted += [scores[metric] for metric in task.counted_metrics]
    return {"task": task.name, "seed": settings.seed, "scores": shown, "score": statistics.mean(counted)}


def _runs_of(results: Results, task_name: str) -> list[Run]:
    return [done for done in results["runs"] if done["task"] == task_name]


def _best_seed(results: Results, task_name: str) -> int:
    """The one that is best on dev; the first to have run, on a tie."""
    return max(_runs_of(results, task_name), key=lambda done: done["score"])["seed"]


def _keep_only_the_best_models(results: Results, output: Path) -> None:
    for done in results["runs"]:
        if done["seed"] != _best_seed(results, done["task"]):
            files.remove(_model_folder(output, done["task"], done["seed"]))


def _summary(runs: Sequence[Run]) -> dict[str, Any]:
    """One task's scores over its seeds."""
    metrics = {}
    for metric in runs[0]["scores"]:
        values = [done["scores"][metric] for done in runs]
        metrics[metric] = {"mean": statistics.mean(values), "std": statistics.pstdev(values)}
    return {
        "seeds": [done["seed"] for done in runs],
        "metrics": metrics,
        "score": statistics.mean(done["score"] for done in runs),
    }


def _submit(suite: suites.Suite, chosen: Sequence[SuiteTask], results: Results, output: Path) -> list[str]:
    """Answers each task's tests with its best model, and zips the answers. Returns what to tell the user."""
    predictions = {}
    notes = []
    for task in chosen:
        trained_on = task.entry.model_of or task.name
        model = _model_folder(output, trained_on, _best_seed(results, trained_on))
        for split, test in task.available_tests().items():
            prediction = _predict(suite, task, split, model, output)
            predictions[test.submit] = prediction
            if test.rows not in (None, prediction.rows):
                notes.append(
                    f"{test.submit} has {prediction.rows:,} rows, where the leaderboard expects {test.rows:,}."
                )
    if not predictions:
        return ["No task has its test file here, so no zip was written."]
    missing = _missing_files(suite, predictions)
    if missing:
        notes.append(f"The zip lacks {some(missing, 20)}.")
    submission.write(output / ZIP, predictions)
    return [*notes, f"Wrote {output / ZIP}: {len(predictions)} files, {'not complete' if notes else 'complete'}."]


def _predict(suite: suites.Suite, task: SuiteTask, split: str, model: Path, output: Path) -> submission.PredictionFile:
    """Answers one test, unless an earlier command has answered the same rows with the same model."""
    file_name = task.task.tests[split].submit
    source = task.read_test(split)
    rows = [(row.texts, getattr(row, "choices", ()), getattr(row, "id", "")) for row in source.examples]
    path = output / _PREDICTIONS / f"{model.name}-{files.digest_json(rows)[:8]}" / file_name
    if not path.is_file():
        answers = console.counting(file_name, LoadedModel(str(model)).predictor.answers(source), len(rows))
        files.write_text(path, submission.as_text(suite.format, task.task, answers))
    return submission.PredictionFile(task.task, len(rows), path)


def _missing_files(suite: suites.Suite, predictions: Mapping[str, submission.PredictionFile]) -> list[str]:
    """The files that the leaderboard needs for the whole suite, and that are not among the predictions."""
    tests = [test for name in suite.tasks for test in tasks.load(name).tests.values()]
    return [test.submit for test in tests if not test.optional and test.submit not in predictions]
