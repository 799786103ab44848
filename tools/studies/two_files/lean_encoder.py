"""Spares a Transformers encoder in PyTorch the work that cannot change what it learns, so that a CPU can train a peer.

Most of a step on short texts goes to padding, and to the optimizer's pass over embeddings that no labelled row has.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput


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
    with mock.patch.object(model, "forward", functools.partial(_packed_forward, model)):
        yield
    table.weight.data[used] = rows.weight.data
    model.set_input_embeddings(table)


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
    packed = model.encoder(embedded.flatten(0, 1)[origins], attention_mask=apart * -1e9)[0]
    is_token = origins >= 0
    states = packed.new_zeros(input_ids.numel(), packed.shape[-1]).index_put((origins[is_token],), packed[is_token])
    return BaseModelOutput(last_hidden_state=states.view_as(embedded))


def _packed_positions(lengths: list[int], width: int) -> torch.Tensor:
    """`[rows, width]`: each token's position in the flattened batch, or -1. Each text takes the first row with room."""
    rows: list[list[int]] = []
    for text in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        row = next((row for row in rows if len(row) + lengths[text] <= width), None)
        if row is None:
            rows.append(row := [])
        row.extend(range(text * width, text * width + lengths[text]))
    return torch.tensor([row + [-1] * (width - len(row)) for row in rows])
