"""Who takes part in one cell of the table, and whether their answers agree. We are always the first."""

import functools
import json
import math
import sys
from pathlib import Path
from typing import Any

import bert_zoo
from bert_zoo.fileio import files
from tools.speed.interfaces import ours, works
from tools.speed.interfaces.jobs import Rows
from tools.speed.race import ONEDNN_ON, Contender
from tools.speed.worker import Job

_TOLERANCE = 1e-3
_OUR_COMMANDS = {  # any other work is plain `predict`
    "embedder": ["embed"],
    "fill_mask": ["fill_mask"],
    "retrieval": ["evaluate", "--retrieval"],
    "explain": ["predict", "--explain"],
}
_PYTHON_PEERS = {  # any other work has only `transformers`
    "embedder": ["transformers", "sentence-transformers"],
    "reranker": ["transformers", "sentence-transformers"],
    "retrieval": ["sentence-transformers"],
    "explain": [],
}
_FUNCTIONS = {"transformers": "pytorch", "sentence-transformers": "sentence_transformers"}


def of(work: str, interface: str, requests: list[Rows], scratch: Path) -> list[Contender]:
    """The contenders for a work of `works.WORKS`. Whatever they need is made in the folder `scratch`."""
    kind = "embedder" if work == "serve" else work
    our_model, their_model = works.model_folders(kind, scratch)
    files.write_json(scratch / "requests.json", requests)
    job = {"kind": kind, "requests": str(scratch / "requests.json"), "steps": len(requests)}
    our_job, their_job = job | {"model": our_model}, job | {"model": their_model}
    peers = _PYTHON_PEERS.get(kind, ["transformers"])

    if interface == "python":
        theirs = [_contender(name, "peers", their_job, work=_FUNCTIONS[name]) for name in peers]
        return [_contender("ours", "ours", our_job, work="python"), *theirs]
    if interface == "command":
        rows = scratch / "rows.json"
        files.write_json(rows, ours.table(kind, requests[0]))
        line = _our_line(*_OUR_COMMANDS.get(kind, ["predict"]), f"--model={our_model}", f"--input={rows}")
        lines = {"our command": line} | {f"{name} script": _their_line(their_job) for name in peers[:1]}
        return [_contender(name, "ours", job, work="command", steps=1, line=line) for name, line in lines.items()]

    export = _exported(our_model, scratch / f"{kind}_export")
    their_job["graph"] = str(scratch / f"{kind}.onnx")
    if work == "serve":
        line = _our_line("serve", f"--model={export}", "--port=0", "--name=timed")
        their_server = _their_line({key: their_job[key] for key in ("kind", "model", "graph")})
        lines = {"our server": line, "ONNX Runtime behind aiohttp": their_server}
        return [_contender(name, "ours", job, work="client", line=line) for name, line in lines.items()]
    our_export = _contender("our export", "ours", job, work="export", export=export)._replace(environment=ONEDNN_ON)
    return [our_export, _contender("ONNX Runtime", "peers", their_job, work="onnx_runtime")]


def are_same(first: Any, second: Any) -> bool:
    """Whether two answers, or nested lists of them, are equal but for rounding."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(are_same, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, abs_tol=_TOLERANCE)
    return first == second


def _contender(name: str, module: str, job: Job, **more: Any) -> Contender:
    return Contender(name, sys.executable, f"interfaces.{module}", job | more)


def _our_line(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "bert_zoo", *arguments]


def _their_line(job: Job) -> list[str]:
    return [sys.executable, "-m", "tools.speed.interfaces.peers", json.dumps(job)]


@functools.cache
def _exported(model: str, output: Path) -> str:
    return str(bert_zoo.export(model=model, output=output, signatures=["text"]))
