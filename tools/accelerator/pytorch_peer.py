"""BERT in PyTorch and `transformers`, on the batches of a recorded run. It needs no TensorFlow.

    python -m tools.accelerator.pytorch_peer --bundle=runs/bundle --answers=runs/answers glue.qnli

As a command it trains a job's runs by the usual recipe of `transformers`: AdamW with no decay and no warm-up.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from absl import app, flags
from torch.nn import functional

from tools.accelerator import feeds
from tools.accelerator.bundle import Arrays, Bundle, write_whole

Batch = dict[str, torch.Tensor]

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_MASK_RATE, _MASK_ID = 0.15, 4
_SIZES = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
_THEIR_INPUTS = {"token_ids": "input_ids", "padding_mask": "attention_mask", "segment_ids": "token_type_ids"}


def tensors(arrays: Arrays, length: int | None = None) -> Batch:
    """A batch on the device, padded to `length`, or else to its longest row."""
    view = {key.rpartition("/")[2]: values for key, values in arrays.items()}
    length = length or view["padding_mask"].sum(axis=-1).max()
    cut = {key: values[..., :length] if key in _THEIR_INPUTS else values for key, values in view.items()}
    return {
        key: torch.from_numpy(values.astype(np.int64)).to(_DEVICE, non_blocking=True) for key, values in cut.items()
    }


def new_model(run: Mapping[str, Any]) -> Any:
    """The run's model, with new weights."""
    config = transformers.BertConfig(**{name: run["encoder"][name] for name in _SIZES})
    if "targets" not in run:
        return transformers.BertForPreTraining(config).to(_DEVICE)
    if "span/bias" in run["weights"]:
        return transformers.BertForQuestionAnswering(config).to(_DEVICE)
    (config.num_labels,) = run["weights"]["classifier/bias"]["shape"]
    if config.num_labels == 1:  # no peer is run on a regression
        return transformers.BertForMultipleChoice(config).to(_DEVICE)
    return transformers.BertForSequenceClassification(config).to(_DEVICE)


def trainer(model: Any, compiled: bool = False) -> Callable[[Batch, float], torch.Tensor]:
    """A function that takes a step in bfloat16, from a batch and a learning rate, and does not wait for its loss."""
    loss_of = _pretraining_loss if isinstance(model, transformers.BertForPreTraining) else _task_loss
    if compiled:
        loss_of = torch.compile(loss_of, mode="reduce-overhead", dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
    model.train()

    def step(batch: Batch, rate: float) -> torch.Tensor:
        optimizer.param_groups[0]["lr"] = rate
        with torch.autocast(_DEVICE, torch.bfloat16):
            loss = loss_of(model, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def _inputs(batch: Batch) -> Batch:
    return {theirs: batch[ours] for ours, theirs in _THEIR_INPUTS.items()}


def _task_loss(model: Any, batch: Batch) -> torch.Tensor:
    if isinstance(model, transformers.BertForQuestionAnswering):
        starts, ends = batch["labels"].unbind(1)
        return model(**_inputs(batch), start_positions=starts, end_positions=ends).loss
    return functional.cross_entropy(_logits(model, batch), batch["labels"])


def _logits(model: Any, batch: Batch) -> torch.Tensor:
    """Those of each class, or of each choice that a question really has."""
    logits = model(**_inputs(batch)).logits
    if isinstance(model, transformers.BertForMultipleChoice):
        return logits.masked_fill(batch["padding_mask"][:, :, 0] == 0, -math.inf)
    return logits


def answer(model: Any, batch: Batch) -> torch.Tensor:
    """As `scored_rows.answer`."""
    if not isinstance(model, transformers.BertForQuestionAnswering):
        return _logits(model, batch).argmax(1)
    outputs = model(**_inputs(batch))
    logits = torch.stack([outputs.start_logits, outputs.end_logits], 1).float()
    best = logits.masked_fill(batch["padding_mask"][:, None] == 0, -1e9).topk(feeds.BEST_POSITIONS)
    return torch.stack([best.values, best.indices], 1)


def _pretraining_loss(model: Any, batch: Batch) -> torch.Tensor:
    """It is only ever timed, so every chosen token becomes the mask. As in ours, only those tokens get logits."""
    token_ids = batch["token_ids"]
    draws = torch.rand(token_ids.shape, device=_DEVICE) * batch["padding_mask"]
    positions = draws.topk(math.ceil(_MASK_RATE * token_ids.shape[1])).indices
    outputs = model.bert(**_inputs(batch | {"token_ids": token_ids.scatter(1, positions, _MASK_ID)}))
    words, order = model.cls(outputs.last_hidden_state.take_along_dim(positions[..., None], 1), outputs.pooler_output)
    word_loss = functional.cross_entropy(words.flatten(0, 1), token_ids.gather(1, positions).flatten())
    return word_loss + functional.cross_entropy(order, batch["is_random"])


def published_weights(bundle: Bundle, name: str) -> dict[str, Any]:
    """Stores a checkpoint's encoder as `transformers` reads it. Kernels are laid out as ours, so take no more room."""
    stored = transformers.BertModel.from_pretrained(name).state_dict()
    return {key: bundle.put_weight(_transposed(key, values.numpy()), {}) for key, values in stored.items()}


def _transposed(key: str, values: np.ndarray) -> np.ndarray:
    return values if key.startswith("embeddings") else np.ascontiguousarray(values.T)


def _fine_tune(bundle: Bundle, run: Mapping[str, Any], weights: Mapping[str, Any]) -> dict[str, Any]:
    torch.manual_seed(run["seed"])
    model = new_model(run)
    published = {key: torch.from_numpy(_transposed(key, bundle.weight(each))) for key, each in weights.items()}
    model.bert.load_state_dict({key: published[key] for key in model.bert.state_dict()})  # a span reader has no pooler
    step, steps = trainer(model), len(bundle.arrays(run["rates"])["rates"])
    for number, arrays in enumerate(feeds.batches(bundle, run["batches"])):
        step(tensors(arrays), run["settings"]["learning_rate"] * (1 - number / steps))
    model.eval()
    with torch.inference_mode(), torch.autocast(_DEVICE, torch.bfloat16):
        answers = [answer(model, tensors(arrays)) for arrays in feeds.batches(bundle, run["scored"])]
    return {"name": run["name"], "steps": steps, "answers": torch.cat(answers).tolist()}


def main(arguments: Sequence[str]) -> None:
    bundle = Bundle(Path(flags.FLAGS.bundle))
    for name in arguments[1:]:
        job = bundle.read_job(name)
        text = json.dumps([_fine_tune(bundle, run, job["peers_weights"]) for run in job["runs"]])
        write_whole(Path(flags.FLAGS.answers) / "peer" / f"{name}.json", text.encode())


if __name__ == "__main__":
    flags.DEFINE_string("bundle", None, "The folder that `record` wrote.", required=True)
    flags.DEFINE_string("answers", None, "The folder for each job's answers.", required=True)
    app.run(main)
