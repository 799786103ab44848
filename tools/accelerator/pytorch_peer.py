"""A training step of BERT in PyTorch and `transformers`, on recorded batches. It needs no TensorFlow."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional

from tools.accelerator.bundle import Arrays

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
    (config.num_labels,) = run["weights"]["classifier/bias"]["shape"]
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
    return functional.cross_entropy(model(**_inputs(batch)).logits, batch["labels"])


def _pretraining_loss(model: Any, batch: Batch) -> torch.Tensor:
    """It is only timed, so every chosen token becomes the mask. As in ours, only those tokens get logits."""
    token_ids = batch["token_ids"]
    draws = torch.rand(token_ids.shape, device=_DEVICE) * batch["padding_mask"]
    positions = draws.topk(math.ceil(_MASK_RATE * token_ids.shape[1])).indices
    outputs = model.bert(**_inputs(batch | {"token_ids": token_ids.scatter(1, positions, _MASK_ID)}))
    words, order = model.cls(outputs.last_hidden_state.take_along_dim(positions[..., None], 1), outputs.pooler_output)
    word_loss = functional.cross_entropy(words.flatten(0, 1), token_ids.gather(1, positions).flatten())
    return word_loss + functional.cross_entropy(order, batch["is_random"])
