"""The files of a comparison. Each encoder has its own, as each run has."""

from pathlib import Path

from bert_zoo.runs import study
from bert_zoo.runs.study import Result

RESULTS = "results.json"
REPORT = "report.html"
STAGES = ("pretrained", "finetuned")  # the model folders of one run


def encoder_file(encoder: str) -> str:
    """Where an encoder's costs, steps and starting point are stored, relative to the comparison's folder."""
    return f"encoders/{study.safe_name(encoder)}.json"


def cell_name(encoder: str, seed: int) -> str:
    return study.safe_name(f"{encoder}-{seed}")


def search_folder(encoder: str, rate_factor: float, in_full: bool = False) -> str:
    """Where a run of the search for rates trains its models. It is a short one, unless it is `in_full`."""
    name = f"{encoder}-{'in-full-' if in_full else ''}times-{rate_factor}"
    return f"{study.MODELS}/{study.safe_name(name)}"


def read_encoders(folder: Path) -> dict[str, Result]:
    """Every encoder that the comparison has measured, by name."""
    records = study.read_results(folder, ("name", "steps", "start"), "encoders/*.json")
    return {record.pop("name"): record for record in records.values()}


def read_runs(folder: Path) -> list[Result]:
    """Every finished run, those copied in from other machines included."""
    return list(study.read_results(folder, ("encoder", "seed", "start", "score", "left_out"), "runs/*-#.json").values())
