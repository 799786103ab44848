"""Writes the jobs of a study into a bundle. It resumes, and several processes may share a bundle.

    python -m tools.accelerator.record --data=data --records=runs/records --bundle=runs/bundle --jobs='glue.*'

`--jobs` is a pattern for the names in `studies.py`. The page docs/accelerator.md says how `--records` is made.
"""

import fnmatch
import importlib
import logging
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from bert_zoo import tf_startup
from tools.accelerator import studies
from tools.accelerator.bundle import Bundle

_DATA = flags.DEFINE_string("data", None, "The folder above glue, clue and lm-bff.", required=True)
_RECORDS = flags.DEFINE_string("records", "", "The folder above the records for pre-training.")
_BUNDLE = flags.DEFINE_string("bundle", None, "The folder to write.", required=True)
_JOBS = flags.DEFINE_string("jobs", "*", "Which jobs to record.")


def main(_: Sequence[str]) -> None:
    with tf_startup.starting():
        recording = importlib.import_module("tools.accelerator.recording")
    logging.getLogger("bert_zoo").disabled = True
    bundle = Bundle(Path(_BUNDLE.value))
    jobs = studies.jobs(Path(_DATA.value), Path(_RECORDS.value))
    for name in fnmatch.filter(jobs, _JOBS.value):
        if bundle.job_path(name).exists():
            continue
        bundle.write_job(name, recording.record(bundle, jobs[name], usual_buckets=name.startswith("speed.")))
        print(name, flush=True)


if __name__ == "__main__":
    app.run(main)
