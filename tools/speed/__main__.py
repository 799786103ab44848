"""Times BERT Zoo beside its peers, on an idle Linux machine. `python3 tools/dev.py speed` sets the peers up first.

python -m tools.speed --data=FOLDER --output=speed.json [--rows=sflm,pretrain] [--precision=bfloat16]

Where there is a GPU, it times only training, and on that GPU. An empty CUDA_VISIBLE_DEVICES keeps it to the CPU.
"""

import re
import sys
import tempfile
from pathlib import Path

from absl import app, flags

from bert_zoo import console
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio import files
from bert_zoo.runs import output_file
from tools.speed import race, tables
from tools.speed.race import Contender
from tools.speed.rows import MATRIX, Rows

FORMAT_VERSION = 1

_DATA = flags.DEFINE_string("data", None, "Holds glue/, clue/, lm-bff/, corpus/ and vocab/.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for every round's time.", required=True)
_ROWS = flags.DEFINE_list("rows", [], "Default: all.")
_ONLY = flags.DEFINE_string("only", "", "A pattern that a contender's name must match. We always take part.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Timed rounds.", lower_bound=1)
_PRECISION = flags.DEFINE_enum("precision", None, ["float32", "bfloat16"], "Of training. Default: bfloat16 on a GPU.")
_PROFILE = flags.DEFINE_boolean("profile", False, "Run only our own step, an op at a time, and store each op's share.")
_BASELINE = flags.DEFINE_string("baseline", None, "An earlier checkout, with its own .venv, to time beside this one.")
_PYTORCH = flags.DEFINE_string("pytorch", sys.executable, "The Python that has PyTorch.")
_KERAS_HUB = flags.DEFINE_string("keras_hub", sys.executable, "The Python that has KerasHub.")
_GARDEN = flags.DEFINE_string("garden", sys.executable, "The Python that has the Model Garden.")


def chosen_contenders(contenders: list[Contender]) -> list[Contender]:
    """A row's contenders, as `--only`, `--baseline` and `--profile` change them."""
    ours, *peers = contenders
    if _PROFILE.value:
        return [ours._replace(job=ours.job | {"profile": True}, environment={"TF_NUM_INTEROP_THREADS": "1"})]
    chosen = [ours, *(peer for peer in peers if re.search(_ONLY.value, peer.name))]
    if _BASELINE.value:
        checkout = Path(_BASELINE.value).resolve()
        chosen.append(ours._replace(name="baseline", python=str(checkout / ".venv/bin/python"), checkout=checkout))
    return chosen


def run(work: Path) -> None:
    """Times each row, and stores the results after each. `work` is a folder for models and batches."""
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    data = Path(str(_DATA.value)).resolve()
    on_gpu = bool(race.first_gpu())
    precision = _PRECISION.value or ("bfloat16" if on_gpu else "float32")
    rows = Rows(data, work, _PYTORCH.value, _KERAS_HUB.value, _GARDEN.value, precision, on_gpu).all()
    for name in _ROWS.value:
        if name not in rows:
            raise UserError(f"--rows: there is no '{name}'. {suggest(name, rows)}")
    results = {"format_version": FORMAT_VERSION, **race.machine(), "precision": precision, "rows": {}}
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.with_suffix(".log").open("a") as log:
        for name in _ROWS.value or rows:
            row = race.run(chosen_contenders(rows[name]()), _ROUNDS.value, log)
            results["rows"][name] = row
            if name == "multiply":
                best_seconds = min(min(timings["seconds"]) for timings in row.values())
                results["peak_flops"] = 2 * MATRIX**3 / best_seconds
            files.write_json(output, results, compact=True)
            print(console.table(tables.contenders(results | {"rows": {name: row}})), end="\n\n", flush=True)


def main(_: list[str]) -> None:
    try:
        with tempfile.TemporaryDirectory() as work:
            run(Path(work))
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    app.run(main)
