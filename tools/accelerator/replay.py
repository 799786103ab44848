"""Carries out recorded jobs by JAX, on its first device. It needs no TensorFlow.

    python -m tools.accelerator.replay --bundle=runs/bundle --answers=runs/answers glue.cola glue.rte

Finished runs are skipped.
Compiling takes longer than most runs do, so start several processes, each with jobs of its own.
"""

import concurrent.futures
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags
from jax.extend import backend

from tools.accelerator import feeds
from tools.accelerator.bundle import Arrays, Bundle, write_whole

State = dict[str, jax.Array]

_POINTS_OF_A_CURVE = 20

jax.config.update("jax_enable_x64", True)  # the step's counter and its seeds have 64 bits


class Program:
    """A function that `lowering.lower` has stored, compiled for the first device."""

    def __init__(self, bundle: Bundle, described: Mapping[str, Any]) -> None:
        self._described = described
        device = jax.devices()[0]
        options = backend.get_compile_options(num_replicas=1, num_partitions=1)
        self._executable = device.client.compile_and_load(bundle.text(described["text"]), [device], options)

    def __call__(self, inputs: Arrays, state: State) -> jax.Array:
        """The function's result. The variables that it changes are replaced in `state`."""
        described = self._described
        arguments = jax.device_put([inputs[name] for name in described["inputs"]])
        result, *changed = self._executable.execute([*arguments, *(state[name] for name in described["variables"])])
        state.update(zip(described["changed"], changed, strict=True))
        return result


def first_state(bundle: Bundle, run: Mapping[str, Any]) -> State:
    return {name: jax.device_put(bundle.weight(described)) for name, described in run["weights"].items()}


def step_inputs(bundle: Bundle, run: Mapping[str, Any]) -> Iterator[Arrays]:
    rates = bundle.arrays(run["rates"])["rates"]
    for step, (batch, rate) in enumerate(zip(feeds.batches(bundle, run["batches"]), rates, strict=True)):
        yield batch | {"rate": np.asarray(rate), "key": np.array([run["seed"], step], np.int64)}


def _copied_weights(state: State) -> State:
    """Copies, since a step writes its new values over the old ones."""
    return {name: values.copy() for name, values in state.items() if not name.startswith("state/")}


class _Scorer:
    """Answers a run's scored rows, and keeps the weights that were most accurate on its first split.

    Attributes:
        every: How many steps lie between two such accuracies, or None if the run chooses no step.
        accuracies: Those so far.
        best: The weights of the first of the highest.
    """

    def __init__(self, bundle: Bundle, run: Mapping[str, Any], answer: Program) -> None:
        self._batches = list(feeds.batches(bundle, run["scored"]))
        self._answer, self._run = answer, run
        self.every: int | None = run.get("chooses_every")
        self.accuracies: list[float] = []
        self.best: State = {}

    def answers(self, state: State) -> list[Any]:
        return np.concatenate(jax.device_get([self._answer(batch, state) for batch in self._batches])).tolist()

    def consider(self, state: State) -> None:
        targets = next(iter(self._run["targets"].values()))
        answers = (each for batch in self._batches for each in np.asarray(self._answer(batch, state)))
        accuracy = float(np.mean([target == answer for target, answer in zip(targets, answers, strict=False)]))
        if accuracy > max(self.accuracies, default=-1):
            self.best = _copied_weights(state)
        self.accuracies.append(accuracy)


def _take_steps(train: Program, state: State, all_inputs: Iterator[Arrays], scorer: _Scorer) -> np.ndarray:
    """Each step's loss."""
    losses = []
    for step, inputs in enumerate(all_inputs, start=1):
        losses.append(train(inputs, state))
        if scorer.every and step % scorer.every == 0:
            scorer.consider(state)
    return np.array(jax.device_get(losses))


def carry_out(bundle: Bundle, job: Mapping[str, Any], runs: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """For each of these runs, its `name`, its `losses` as means over equal stretches of steps, and its `answers`.

    A run that chooses a step also has its `dev_accuracies`, and the `chosen_answers` of the best of them.
    """
    compilers = concurrent.futures.ThreadPoolExecutor(2)
    programs = {
        number: {purpose: compilers.submit(Program, bundle, described) for purpose, described in pair.items()}
        for number, pair in enumerate(job["programs"])
        if any(run["program"] == number for run in runs)
    }
    starts = {run["starts_from"] for run in runs}
    encoders: dict[str | None, Arrays] = {None: {}}
    for run in runs:
        state = first_state(bundle, run) | jax.device_put(encoders[run["starts_from"]])
        train, answer = (programs[run["program"]][purpose].result() for purpose in ("train", "answer"))
        scorer = _Scorer(bundle, run, answer)
        started = time.perf_counter()
        losses = _take_steps(train, state, step_inputs(bundle, run), scorer)
        seconds = time.perf_counter() - started
        answers = {"answers": scorer.answers(state)}
        if scorer.every:
            answers |= {"dev_accuracies": scorer.accuracies, "chosen_answers": scorer.answers(state | scorer.best)}
        if run["name"] in starts:
            encoders[run["name"]] = {name: np.array(state[name]) for name in state if name.startswith("encoder/")}
        state.clear()  # before the next run takes memory for its own
        scorer.best.clear()
        stretches = np.array_split(losses, min(len(losses), _POINTS_OF_A_CURVE))
        yield {
            "name": run["name"],
            "device": jax.devices()[0].device_kind,
            "steps": len(losses),
            "seconds": round(seconds, 1),
            "losses": [float(stretch.mean()) for stretch in stretches],
            **answers,
        }


def finish(bundle: Bundle, name: str, answers: Path) -> None:
    """Carries out those runs of a job that have no answers yet. No weights are kept, so any start is trained again."""
    path, job = answers / f"{name}.json", bundle.read_job(name)
    done = {result["name"]: result for result in json.loads(path.read_text())} if path.exists() else {}
    missing = [run for run in job["runs"] if run["name"] not in done]
    needed = {run[key] for run in missing for key in ("name", "starts_from")}
    for result in carry_out(bundle, job, [run for run in job["runs"] if run["name"] in needed]):
        done[result["name"]] = result
        write_whole(path, json.dumps([*done.values()]).encode())
        print(result["name"], f"{result['seconds']} s", f"loss {result['losses'][-1]:.3f}", flush=True)


def main(arguments: Sequence[str]) -> None:
    for name in arguments[1:]:
        finish(Bundle(Path(flags.FLAGS.bundle)), name, Path(flags.FLAGS.answers))


if __name__ == "__main__":
    flags.DEFINE_string("bundle", None, "The folder that `record` wrote.", required=True)
    flags.DEFINE_string("answers", None, "The folder for each job's answers.", required=True)
    app.run(main)
