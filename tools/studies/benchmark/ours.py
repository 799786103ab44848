"""A run of `benchmark` on one task."""

import tempfile
from pathlib import Path

import bert_zoo
from bert_zoo.fileio import files
from tools.studies.benchmark.job import Job

_NEVER = 10**8  # steps


def scores(job: Job, seed: int) -> dict[str, float]:
    """The dev scores at the last step. No earlier step is scored, since some dev sets outweigh their training rows."""
    name, data_dir = job.task.name, Path(str(job.task.data_dir)).parent
    suite = {
        "format": name.partition("/")[0],
        "settings": job.recipe | {"eval_steps": _NEVER},
        "tasks": {name: {"metrics": job.task.entry.metrics}},
    }
    with tempfile.TemporaryDirectory() as work:
        files.write_json(Path(work, "suite.yaml"), suite)
        results = bert_zoo.benchmark(
            suite=str(Path(work, "suite.yaml")),
            model=f"hf://{job.model}",
            data_dir=data_dir,
            seeds=[seed],
            precision="bfloat16",
            output=Path(work, "output"),
        )
    (run,) = results["runs"]
    return dict(run["scores"])
