"""BERT Zoo through each of its interfaces, with no setting for speed that a user would not have."""

import atexit
import functools
import http.client
import json
import re
import subprocess
from typing import Any

from tools.speed import worker
from tools.speed.interfaces import jobs
from tools.speed.interfaces.jobs import Rows
from tools.speed.worker import Job, Ready

_COMPARED = ("explanation", "probabilities", "embedding", "answer", "score", "ndcg_at_10")  # the first that it has


def python(job: Job) -> Ready:
    """The public functions, on a model that is loaded once."""
    kind, model = job["kind"], _model(job["model"])
    if kind == "embedder":
        return jobs.ready(job, lambda rows: model.embed([text for (text,) in rows]), lambda vectors: vectors.tolist())

    def answer(rows: Rows) -> Any:
        if kind == "fill_mask":
            return model.fill_mask([text for (text,) in rows])
        if kind == "retrieval":
            return [model.evaluate(table(kind, rows), retrieval=True)]
        choices = [jobs.CHOICES] * len(rows) if kind == "choice" else None
        return model.predict(*zip(*rows, strict=True), choices=choices, explain=kind == "explain")

    return jobs.ready(job, answer, lambda answers: list(map(_compared, answers)))


def export(job: Job) -> Ready:
    """The SavedModel, in a process with nothing of ours in it."""
    import tensorflow as tf

    signatures = _saved_model(job["export"]).signatures
    signature = signatures.get("single" if job["kind"] == "classifier" else "serving_default")

    def answer(rows: Rows) -> dict[str, Any]:
        columns = dict(zip(("text", "text_pair"), zip(*rows, strict=True), strict=False))
        choices = {"choices": [jobs.CHOICES] * len(rows)} if job["kind"] == "choice" else {}
        outputs = signature(**{name: tf.constant(values) for name, values in (columns | choices).items()})
        return {name: values.numpy() for name, values in outputs.items()}

    def by_row(outputs: dict[str, Any]) -> list[Any]:
        plain = json.loads(json.dumps({name: each.tolist() for name, each in outputs.items()}, default=bytes.decode))
        return [_compared(dict(zip(plain, row, strict=True))) for row in zip(*plain.values(), strict=True)]

    return jobs.ready(job, answer, by_row)


def command(job: Job) -> Ready:
    """Anyone's command `line`, start-up included. It prints a JSON line for each row."""

    def by_row(printed: bytes) -> list[Any]:
        answers = map(json.loads, printed.splitlines())
        return [_compared(answer) if isinstance(answer, dict) else answer for answer in answers]

    return jobs.ready(job, lambda _: subprocess.check_output(job["line"], stdin=subprocess.DEVNULL), by_row)


def client(job: Job) -> Ready:
    """Sends one request after another to anyone's server, which the command `line` starts on the loopback address."""
    import psutil

    server, port = _server(tuple(job["line"]))
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def answer(rows: Rows) -> Any:
        connection.request("POST", "/v1/models/timed:predict", json.dumps({"instances": [text for (text,) in rows]}))
        return json.load(connection.getresponse())["predictions"]

    def cpu_clock() -> float:
        return worker.cpu_seconds() + sum(psutil.Process(server.pid).cpu_times()[:2])

    return jobs.ready(job, answer)._replace(cpu_clock=cpu_clock)


def table(kind: str, rows: Rows) -> list[Any]:
    """The rows in the layout in which a user would give them to us."""
    if kind == "choice":
        return [[[passage], [{"question": question, "choice": jobs.CHOICES}]] for passage, question in rows]
    names = ("query", "passage") if kind == "retrieval" else ("text", "text_pair")
    return [dict(zip(names, row, strict=False)) for row in rows]


def _compared(answer: dict[str, Any]) -> Any:
    """The part of our answer to one row that the peers give too."""
    if "entity_count" in answer:
        places = zip(answer["entity_start"], answer["entity_end"], answer["entity_label"], strict=True)
        return list(places)[: answer["entity_count"]]
    if "entities" in answer:
        return [(entity["start"], entity["end"], entity["label"]) for entity in answer["entities"]]
    if "candidates" in answer:
        return [candidate["probability"] for candidate in answer["candidates"][0]]
    value = next(answer[name] for name in _COMPARED if name in answer)
    return list(value.values()) if isinstance(value, dict) else value


@functools.lru_cache(1)
def _model(folder: str) -> Any:
    import bert_zoo

    return bert_zoo.load(folder)


@functools.lru_cache(1)
def _saved_model(folder: str) -> Any:
    import tensorflow as tf
    import tensorflow_text  # noqa: F401  (registers its ops)

    return tf.saved_model.load(folder)


@functools.cache
def _server(line: tuple[str, ...]) -> tuple[subprocess.Popen[str], int]:
    """Starts a server, which runs until this process ends. Returns it, and the port that it has printed."""
    server = subprocess.Popen(line, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    atexit.register(server.terminate)
    said = []
    for message in server.stderr or ():
        if found := re.search(r"http://127\.0\.0\.1:(\d+)", message):
            return server, int(found[1])
        said.append(message)
    raise RuntimeError(f"The server ended: {''.join(said)}")
