"""OpenVINO at its best: int8 with ranges that NNCF fixes on some texts, set for latency, behind the Rust tokenizer."""

import os
from pathlib import Path
from typing import Any

import nncf
import numpy as np
import openvino
import torch
import transformers

from tools.speed import race, rust_tokenizer, worker
from tools.speed.worker import Job, Ready


def serve(job: Job) -> Ready:
    """Serves the Hugging Face folder `checkpoint`, in int8 that is calibrated on the texts `train`."""
    folder = Path(job["checkpoint"])
    graph = _int8_graph(folder, job["train"])
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": len(os.sched_getaffinity(0))}
    # By default it takes only one thread of each core, and a virtual machine's two cores may be those of one.
    options["ENABLE_HYPER_THREADING"] = True
    compiled = openvino.Core().compile_model(graph, "CPU", options)
    encode, requests = rust_tokenizer.encoder(folder), worker.requests(job)

    def answer(texts: list[str]) -> np.ndarray:
        return compiled(encode(texts))[0]

    def notes() -> dict[str, Any]:
        size_mb = round(graph.with_suffix(".bin").stat().st_size / 1e6)
        threads = compiled.get_property("INFERENCE_NUM_THREADS")
        return {"openvino": openvino.__version__, "threads": threads, "size_mb": size_mb} | worker.accuracy(job, answer)

    return Ready(lambda index: answer(requests[index]), notes)


def _int8_graph(folder: Path, texts: list[str]) -> Path:
    rounded = folder.with_suffix(".int8.xml")
    if rounded.exists():
        return rounded
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    sample = {name: torch.tensor(rust_tokenizer.SAMPLE[name]) for name in rust_tokenizer.INPUTS}
    encode = rust_tokenizer.encoder(folder)
    # Without VNNI instructions its sums overflow, and this gives every layer weights of 7 bits.
    overflow_fix = nncf.OverflowFix.DISABLE if race.has_vnni() else nncf.OverflowFix.ENABLE
    quantized = nncf.quantize(
        openvino.convert_model(model, example_input=sample),
        nncf.Dataset([encode([text]) for text in texts]),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(texts),
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow_fix),
    )
    openvino.save_model(quantized, rounded, compress_to_fp16=False)
    return rounded
