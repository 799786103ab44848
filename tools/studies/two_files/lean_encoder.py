"""Spares a Transformers encoder in PyTorch the work that cannot change what it learns, so that a CPU can train a peer.

Most of a step on short texts goes to padding, and to the optimizer's pass over embeddings that no labelled row has.
A tenth of the rest goes to drawing dropout's masks, which NumPy does much faster.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

_WIDTH_THAT_DOUBLES_COST = 1500  # of a token, by attention, in a base-sized encoder


@contextlib.contextmanager
def training_on(model: PreTrainedModel, token_ids: Iterable[int]) -> Iterator[None]:
    """Within it, `model` packs each batch and has only the embeddings of `token_ids`. After it, `model` is whole again.

    The gradients are those of the whole model. Only weight decay would have moved the other embeddings.
    """
    table = model.get_input_embeddings()
    used = torch.tensor(sorted(set(token_ids)))
    rows = torch.nn.Embedding.from_pretrained(table.weight[used], freeze=False)
    rows.register_forward_pre_hook(lambda _, inputs: torch.searchsorted(used, inputs[0]))
    model.set_input_embeddings(rows)
    dropout = functools.partial(_dropout, np.random.default_rng(torch.initial_seed()))
    with (
        mock.patch.object(model, "forward", functools.partial(_packed_forward, model)),
        mock.patch.object(torch.nn.functional, "dropout", dropout),
    ):
        yield
    table.weight.data[used] = rows.weight.data
    model.set_input_embeddings(table)


def _dropout(
    generator: np.random.Generator, states: torch.Tensor, rate: float, training: bool, *_: Any
) -> torch.Tensor:
    if not training:
        return states
    is_kept = generator.integers(2**16, size=states.shape, dtype=np.uint16) >= round(rate * 2**16)
    return states * torch.from_numpy(is_kept).to(states.dtype).div_(1 - rate)


def _packed_forward(model: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: Any) -> BaseModelOutput:
    """Runs the blocks on rows that hold several texts, each of which attends only to itself.

    Args:
        model: An encoder with `embeddings` and `encoder`, such as BERT or MPNet.
        input_ids: `[texts, width]`, padded on the right.
        attention_mask: `[texts, width]`, with 0 for padding.
    """
    width = input_ids.shape[1]
    origins = _packed_positions(attention_mask.sum(1).tolist(), width)
    owners = origins // width
    apart = owners[:, None, :, None] != owners[:, None, None, :]
    embedded = model.embeddings(input_ids=input_ids)
    packed = model.encoder(embedded.flatten(0, 1)[origins], attention_mask=apart.to(embedded.dtype) * -1e9)[0]
    is_token = origins >= 0
    states = packed.new_zeros(input_ids.numel(), packed.shape[-1]).index_put((origins[is_token],), packed[is_token])
    return BaseModelOutput(last_hidden_state=states.view_as(embedded))


def _packed_positions(lengths: list[int], width: int) -> torch.Tensor:
    """`[rows, row width]`: each token's position in the flattened batch of `width`, or -1.

    The rows are up to twice as wide as the batch, as wider ones can be filled more fully.
    """
    rows = min((_packed_rows(lengths, width, room) for room in range(width, 2 * width + 1)), key=_cost)
    return torch.tensor(rows)


def _packed_rows(lengths: list[int], width: int, room: int) -> list[list[int]]:
    """The same positions in rows of `room` tokens. Each text takes the first row with room, longest first."""
    rows: list[list[int]] = []
    for text in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        row = next((row for row in rows if len(row) + lengths[text] <= room), None)
        if row is None:
            rows.append(row := [])
        row.extend(range(text * width, text * width + lengths[text]))
    return [row + [-1] * (room - len(row)) for row in rows]


def _cost(rows: list[list[int]]) -> float:
    room = len(rows[0])
    return len(rows) * room * (1 + room / _WIDTH_THAT_DOUBLES_COST)
