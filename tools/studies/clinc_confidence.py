"""How well a classifier's confidence fits on CLINC150, and how many out-of-scope rows a threshold catches.

python -m tools.studies.clinc_confidence --data=data_full.json --work=runs/clinc --output=confidence.json

The model sees no out-of-scope row. Its temperature and its thresholds come from the validation rows.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files
from bert_zoo.metrics import calibration
from bert_zoo.runs import output_file

_DATA = flags.DEFINE_string("data", None, "CLINC150's data_full.json.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for the model and its report.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for the figures.", required=True)
_MODEL = flags.DEFINE_string("model", "hf://sentence-transformers/all-MiniLM-L6-v2", "The model to start from.")

_WANTED_ACCURACY = 0.95


def main(_arguments: list[str]) -> None:
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    with tf_startup.starting():
        import tensorflow  # noqa: F401

    work = Path(str(_WORK.value))
    splits = json.loads(Path(str(_DATA.value)).read_text())
    rows = {name: [{"text": text, "label": label} for text, label in pairs] for name, pairs in splits.items()}
    model = bert_zoo.finetune(model=_MODEL.value, train=rows["train"], dev=rows["val"], output=work / "model")
    scores = model.evaluate(rows["test"], report=work / "report.html", overwrite=True)

    def marked(*names: str) -> tuple[np.ndarray, np.ndarray]:
        """The confidence of each row of these splits, and whether its answer is right."""
        chosen = [row for name in names for row in rows[name]]
        answers = model.predict([row["text"] for row in chosen])
        is_right = [answer["label"] == row["label"] for answer, row in zip(answers, chosen, strict=True)]
        return np.array([answer["confidence"] for answer in answers]), np.array(is_right)

    in_scope, is_right = marked("test")
    out_of_scope, _ = marked("oos_test")
    results: dict[str, Any] = {"format_version": 1, "model": _MODEL.value, "test": scores, "thresholds": {}}
    results["temperature"] = files.read_json(work / "model" / "zoo.json")["temperature"]
    for name, names in {"in scope": ["val"], "with out-of-scope rows": ["val", "oos_val"]}.items():
        curve = calibration.coverage(*marked(*names))
        threshold = float(curve.thresholds[curve.accuracy >= _WANTED_ACCURACY][-1])
        results["thresholds"][name] = {
            "threshold": threshold,
            "in_scope_answered": float(np.mean(in_scope >= threshold)),
            "in_scope_accuracy": float(np.mean(is_right[in_scope >= threshold])),
            "out_of_scope_caught": float(np.mean(out_of_scope < threshold)),
        }
    files.write_json(output, results)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    app.run(main)
