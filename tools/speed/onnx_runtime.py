"""ONNX Runtime as people serve with it: a fused graph, in float32 or dynamic int8, behind the Rust tokenizer."""

import collections
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tokenizers
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from tools.speed import race, worker
from tools.speed.worker import Job, Ready

_INPUTS = ["input_ids", "attention_mask"]


def serve(job: Job) -> Ready:
    """Serves the Hugging Face folder `checkpoint`, in int8 if the job says `int8`."""
    folder = Path(job["checkpoint"])
    graph = _int8_graph(folder) if job["int8"] else _fused_graph(folder)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(graph, options)
    tokenizer: tokenizers.Tokenizer = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.enable_padding(pad_id=transformers.AutoConfig.from_pretrained(folder).pad_token_id)
    tokenizer.enable_truncation(128)
    requests = worker.requests(job)

    def answer(texts: list[str]) -> np.ndarray:
        encodings = tokenizer.encode_batch(texts)
        inputs = ([each.ids for each in encodings], [each.attention_mask for each in encodings])
        (logits,) = session.run(None, dict(zip(_INPUTS, map(np.array, inputs), strict=True)))
        return logits

    def notes() -> dict[str, Any]:
        ops = collections.Counter(node.op_type for node in onnx.load(graph).graph.node)
        fused = {name: count for name, count in ops.items() if "Attention" in name or "Norm" in name or "Gelu" in name}
        size_mb = round(graph.stat().st_size / 1e6)
        about = {"onnxruntime": onnxruntime.__version__, "fused_ops": fused, "size_mb": size_mb}
        return about | worker.accuracy(job, answer)

    return Ready(lambda index: answer(requests[index]), notes)


def _fused_graph(folder: Path) -> Path:
    fused = folder.with_suffix(".fused.onnx")
    if fused.exists():
        return fused
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder, attn_implementation="eager").eval()
    plain = folder.with_suffix(".plain.onnx")
    sample = (torch.full((2, 8), 5), torch.tensor([[1] * 8, [1] * 5 + [0] * 3]))
    axes = {name: {0: "rows", 1: "tokens"} for name in _INPUTS}
    torch.onnx.export(model, sample, plain, input_names=_INPUTS, dynamic_axes=axes, opset_version=17, dynamo=False)
    config = model.config
    optimized = optimizer.optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size)
    optimized.save_model_to_file(str(fused))
    return fused


def _int8_graph(folder: Path) -> Path:
    rounded = folder.with_suffix(".int8.onnx")
    if not rounded.exists():
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # the fused ops do not declare their types
        # Without VNNI instructions its sums overflow, and weights of 7 bits are the cure that its manual gives.
        has_vnni = any("vnni" in name for name in race.machine()["instructions"])
        quantization.quantize_dynamic(_fused_graph(folder), rounded, reduce_range=not has_vnni, extra_options=options)
    return rounded
