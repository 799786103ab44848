"""ONNX Runtime as people serve with it: a fused graph, in float32 or dynamic int8, behind the Rust tokenizer."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from tools.speed import race, rust_tokenizer, worker
from tools.speed.worker import Job, Ready


def serve(job: Job) -> Ready:
    """Serves the Hugging Face folder `checkpoint`, in int8 if the job says `int8`."""
    folder = Path(job["checkpoint"])
    graph = _int8_graph(folder) if job["int8"] else _fused_graph(folder)
    session, encode, requests = open_session(graph), rust_tokenizer.encoder(folder), worker.requests(job)

    def answer(texts: list[str]) -> np.ndarray:
        (logits,) = session.run(None, encode(texts))
        return logits

    def notes() -> dict[str, Any]:
        size_mb = round(graph.stat().st_size / 1e6)
        about = {"onnxruntime": onnxruntime.__version__, "fused_ops": fused_ops(graph), "size_mb": size_mb}
        return about | worker.accuracy(job, answer)

    return Ready(lambda index: answer(requests[index]), notes)


def open_session(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    return onnxruntime.InferenceSession(graph, options)


def fused_ops(graph: Path) -> dict[str, int]:
    """How many of each fused op the graph has, which shows whether the optimizer knew the model."""
    ops = collections.Counter(node.op_type for node in onnx.load(graph).graph.node)
    return {name: count for name, count in ops.items() if "Attention" in name or "Norm" in name or "Gelu" in name}


def write_fused(model: Any, inputs: Sequence[str], fused: Path) -> None:
    """Writes a `transformers` model with eager attention as a fused graph. `inputs` names its first arguments."""
    plain = fused.with_suffix(".plain")
    axes = {name: {0: "rows", 1: "tokens"} for name in inputs}
    sample = tuple(torch.tensor(rust_tokenizer.SAMPLE[name]) for name in inputs)
    torch.onnx.export(model, sample, plain, input_names=inputs, dynamic_axes=axes, opset_version=17, dynamo=False)
    config = model.config
    optimized = optimizer.optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size)
    optimized.save_model_to_file(str(fused))
    plain.unlink()


def _fused_graph(folder: Path) -> Path:
    fused = folder.with_suffix(".fused.onnx")
    if not fused.exists():
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager")
        write_fused(model.eval(), rust_tokenizer.INPUTS, fused)
    return fused


def _int8_graph(folder: Path) -> Path:
    rounded = folder.with_suffix(".int8.onnx")
    if not rounded.exists():
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # the fused ops do not declare their types
        # Without VNNI instructions its sums overflow, and weights of 7 bits are the cure that its manual gives.
        seven_bits = not race.has_vnni()
        quantization.quantize_dynamic(_fused_graph(folder), rounded, reduce_range=seven_bits, extra_options=options)
    return rounded
