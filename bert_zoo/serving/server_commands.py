"""The shell commands that `export` prints, which serve a new export and send it a request."""

import base64
import csv
import io
import json
import os
import re
import shlex
from pathlib import Path

from bert_zoo.fileio import paths
from bert_zoo.kinds.base import Tensors

ONEDNN_ON = "TF_ENABLE_ONEDNN_OPTS=1"  # without AVX-512, TensorFlow leaves oneDNN off


def advice(folder: Path, request: Tensors) -> str:
    """How to serve a folder of versions, with `serve` and with TF Serving, and how to send `request` to either."""
    own_name = folder.name if paths.is_remote(folder) else os.path.basename(os.path.abspath(folder))
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", own_name).strip("_") or "model"
    serve = ["bert-zoo", "serve", f"--model={folder}", *([] if name == own_name else [f"--name={name}"])]
    curl = ["curl", "-d", _body(request), f"http://localhost:8501/v1/models/{name}:predict"]
    note = ", which needs its own credentials for the bucket" if paths.is_remote(folder) else ""
    return (
        f"To try it, with a page in the browser:\n  {shlex.join(serve)}\n"
        f"To serve it with TF Serving{note}, and to send either one a request:\n"
        f"  {shlex.join(_docker(folder, name))}\n  {shlex.join(curl)}"
    )


def _docker(folder: Path, name: str) -> list[str]:
    run = ["docker", "run", "--rm", "-p", "8501:8501", "-e", f"MODEL_NAME={name}", "-e", ONEDNN_ON]
    if paths.is_remote(folder):  # Docker cannot mount a bucket, but the server reads one itself
        return [*run, "tensorflow/serving", f"--model_base_path={folder}"]
    # `-v` would cut a path at a colon. The value of `--mount` is a row of CSV, in which any path can be quoted.
    mount = io.StringIO()
    csv.writer(mount).writerow(["type=bind", f"source={folder.resolve()}", f"target=/models/{name}", "readonly"])
    return [*run, "--mount", mount.getvalue().rstrip(), "tensorflow/serving"]


def _body(request: Tensors) -> str:
    def as_json(value: bytes) -> object:
        if "examples" in request:  # these are binary
            return {"b64": base64.b64encode(value).decode()}
        return value.decode()

    return json.dumps({"inputs": {key: value.numpy().tolist() for key, value in request.items()}}, default=as_json)
