"""The peers: `transformers` on PyTorch or on ONNX Runtime, and sentence-transformers.

The first two are written for speed, with no pipeline: the Rust tokenizer, batches of similar length, logits only where
they are read, and NumPy after that. `python -m tools.speed.interfaces.peers JOB` is the same as a script or a server.
"""

import functools
import json
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tools.speed import rust_tokenizer
from tools.speed.interfaces import decoding, jobs
from tools.speed.interfaces.jobs import Answerer, Rows
from tools.speed.worker import Job, Ready

_BATCH_SIZE = 16  # so that the rows of a request of 32 are sorted into two batches, with less padding
_EMBEDDER_LENGTH = 256  # at which MiniLM's sentence-transformers folder cuts a text
_TAGS = ["O", *(f"{place}-{name}" for name in ("PER", "ORG", "LOC", "MISC") for place in "BI")]
# For each kind: the class of `transformers`, and what makes a row's answer from its outputs.
_KINDS: dict[str, tuple[str, Callable[[decoding.Row], Any]]] = {
    "classifier": ("AutoModelForSequenceClassification", decoding.probabilities),
    "embedder": ("AutoModel", decoding.vector),
    "reranker": ("AutoModelForSequenceClassification", decoding.score),
    "tagger": ("AutoModelForTokenClassification", functools.partial(decoding.entities, tags=_TAGS)),
    "span": ("AutoModelForQuestionAnswering", decoding.span),
    "choice": ("AutoModelForSequenceClassification", decoding.score),  # a choice head gives one score to each choice
    "prompt": ("AutoModelForMaskedLM", decoding.probabilities),
    "fill_mask": ("AutoModelForMaskedLM", decoding.likeliest),
}


class _Network(torch.nn.Module):
    """A kind's model, from `inputs` to a tuple of tensors. A masked-LM head reads only each row's one mask."""

    def __init__(self, kind: str, folder: str, **options: Any) -> None:
        super().__init__()
        options |= {"num_labels": 1} if kind == "choice" else {}
        self.model = getattr(transformers, _KINDS[kind][0]).from_pretrained(folder, **options)
        self.config = self.model.config
        has_segments = getattr(self.config, "type_vocab_size", 1) > 1
        self.inputs = rust_tokenizer.INPUTS + ["token_type_ids"] * has_segments
        self._mask_id = None
        if kind in ("prompt", "fill_mask"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            self._mask_id = tokenizer.mask_token_id
        if kind == "prompt":
            words = [tokenizer.encode(f" {word}", add_special_tokens=False)[0] for word in jobs.LABEL_WORDS.values()]
            decoder = self.model.lm_head.decoder
            decoder.weight, decoder.bias = (torch.nn.Parameter(each[words]) for each in (decoder.weight, decoder.bias))
        self.eval()

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        if self._mask_id is None:
            return self.model(**inputs).to_tuple()
        states = self.model.base_model(**inputs).last_hidden_state
        return (self.model.lm_head(states[inputs["input_ids"] == self._mask_id]),)


def pytorch(job: Job) -> Ready:
    return jobs.ready(job, _answerer(job["kind"], job["model"]), _plain)


def onnx_runtime(job: Job) -> Ready:
    """Runs the fused graph of the model, which it keeps in the file `graph`."""
    return jobs.ready(job, _answerer(job["kind"], job["model"], job["graph"]), _plain)


def sentence_transformers(job: Job) -> Ready:
    return jobs.ready(job, _library_answerer(job["kind"], job["model"]), _plain)


def write_untrained(kind: str, encoder: str, folder: str) -> None:
    """Stores the model `encoder` with a new head. That takes the same time to answer as a trained one."""
    torch.manual_seed(0)
    class_name = "AutoModelForMultipleChoice" if kind == "choice" else _KINDS[kind][0]
    options = {"id2label": dict(enumerate(_TAGS))} if kind == "tagger" else {}
    model = getattr(transformers, class_name).from_pretrained(encoder, **options)
    if kind == "tagger":
        model.classifier.bias.data[0] = 0.5  # or nearly every word would be an entity
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)


@functools.lru_cache(1)
def _answerer(kind: str, folder: str, graph: str | None = None) -> Answerer:
    """From rows to their answers, on PyTorch, or on ONNX Runtime if a `graph` is named."""
    inputs, run = _on_onnx_runtime(kind, folder, Path(graph)) if graph else _on_pytorch(kind, folder)
    tokenizer = rust_tokenizer.load(Path(folder), _EMBEDDER_LENGTH if kind == "embedder" else jobs.MAX_LENGTH)
    decode = _KINDS[kind][1]

    def answer(rows: Rows) -> list[Any]:
        answers: list[Any] = [None] * len(rows)
        by_length = sorted(range(len(rows)), key=lambda number: sum(map(len, rows[number])))
        for start in range(0, len(rows), _BATCH_SIZE):
            numbers = by_length[start : start + _BATCH_SIZE]
            encodings = tokenizer.encode_batch([_as_read(kind, rows[number]) for number in numbers])
            outputs = run(rust_tokenizer.arrays(encodings, inputs))
            for number, encoding, *own_outputs in zip(numbers, encodings, *outputs, strict=True):
                answers[number] = decode(decoding.Row(rows[number], encoding, own_outputs))
        return answers

    def choose(rows: Rows) -> list[Any]:
        pairs = [[passage, f"{question} [SEP] {choice}"] for passage, question in rows for choice in jobs.CHOICES]
        return list(map(decoding.softmax, np.reshape(answer(pairs), [len(rows), -1])))

    return choose if kind == "choice" else answer


def _as_read(kind: str, row: list[str]) -> str | tuple[str, ...]:
    """A row as the tokenizer takes it."""
    if len(row) == 2:
        return tuple(row)
    text = jobs.TEMPLATE.replace("{text}", row[0]) if kind == "prompt" else row[0]
    return text.replace(" {mask}", "<mask>")


def _on_pytorch(kind: str, folder: str) -> tuple[list[str], Callable[[dict[str, np.ndarray]], Any]]:
    """The names of the model's inputs, and a function from those arrays to its outputs."""
    network = _Network(kind, folder)

    @torch.inference_mode()
    def run(arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        return [output.numpy() for output in network(*map(torch.from_numpy, arrays.values()))]

    return network.inputs, run


def _on_onnx_runtime(kind: str, folder: str, graph: Path) -> tuple[list[str], Callable[[dict[str, np.ndarray]], Any]]:
    from tools.speed import onnx_runtime as runtime

    if not graph.exists():
        network = _Network(kind, folder, attn_implementation="eager")
        runtime.write_fused(network, network.inputs, graph)
        print(f"ONNX Runtime's {kind} has {runtime.fused_ops(graph)}.", file=sys.stderr)
    session = runtime.open_session(graph)
    return [each.name for each in session.get_inputs()], functools.partial(session.run, None)


@functools.lru_cache(1)
def _library_answerer(kind: str, folder: str) -> Answerer:
    """The same from sentence-transformers, as its manual has it."""
    import sentence_transformers as library

    if kind == "reranker":
        reranker = library.CrossEncoder(folder)
        return lambda rows: reranker.predict(rows, batch_size=_BATCH_SIZE)
    model = library.SentenceTransformer(folder)
    if kind == "embedder":
        return lambda rows: model.encode([text for (text,) in rows], batch_size=_BATCH_SIZE)

    from sentence_transformers.sentence_transformer.evaluation import InformationRetrievalEvaluator

    def evaluate(rows: Rows) -> list[float]:
        queries, corpus = ({text: text for text in column} for column in zip(*rows, strict=True))
        relevant = {query: {passage} for query, passage in rows}
        scores = InformationRetrievalEvaluator(queries, corpus, relevant, batch_size=_BATCH_SIZE)(model)
        return [scores["cosine_ndcg@10"]]

    return evaluate


def _plain(answers: Any) -> list[Any]:
    return [each.tolist() if isinstance(each, np.ndarray | np.generic) else each for each in answers]


def _serve(job: Job) -> None:
    """ONNX Runtime behind the web library of `bert-zoo serve`, on a free port of the loopback address."""
    from aiohttp import web

    answer = _answerer(job["kind"], job["model"], job["graph"])

    async def predict(request: web.Request) -> web.Response:
        texts = (await request.json())["instances"]
        return web.json_response({"predictions": _plain(answer([[text] for text in texts]))})

    application = web.Application()
    application.router.add_post("/v1/models/timed:predict", predict)
    listening = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listening.getsockname()[1]}", file=sys.stderr, flush=True)
    web.run_app(application, sock=listening, access_log=None, print=None)


def _print_answers(job: Job) -> None:
    make = _library_answerer if job["kind"] == "retrieval" else _answerer
    for answer in _plain(make(job["kind"], job["model"])(jobs.requests(job)[0])):
        print(json.dumps(answer))


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    (_serve if "graph" in given else _print_answers)(given)
