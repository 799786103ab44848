"""SetFit (Tunstall et al. 2022) on the same labelled rows, with the settings of its paper's scripts."""

import tempfile
import time

from tools.studies.two_files.cases import Case


def run(case: Case, model_name: str, seed: int) -> dict[str, float]:
    """Its accuracy, and the time that training took. `model_name` is as our `--model` takes it."""
    import datasets
    import setfit

    started, earlier_cpu_seconds = time.monotonic(), time.process_time()
    model = setfit.SetFitModel.from_pretrained(model_name.removeprefix("hf://"))
    rows = {"text": [row.text for row in case.train], "label": [row.label for row in case.train]}
    with tempfile.TemporaryDirectory() as folder:
        arguments = setfit.TrainingArguments(
            folder, batch_size=16, num_epochs=1, num_iterations=20, seed=seed, save_strategy="no", report_to="none"
        )
        setfit.Trainer(model, arguments, datasets.Dataset.from_dict(rows)).train()
    times = {"seconds": time.monotonic() - started, "cpu_seconds": time.process_time() - earlier_cpu_seconds}
    given = model.predict([row.text for row in case.test])
    right = sum(label == row.label for label, row in zip(given, case.test, strict=True))
    return {"accuracy": right / len(case.test), **{name: round(seconds) for name, seconds in times.items()}}
