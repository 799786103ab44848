"""The usual training loop of `transformers`, for the peers of the studies."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
import transformers

Backward = Callable[[Any, Any], float]  # adds the gradients of a model on a batch to its weights, and gives the loss


def _in_one_pass(model: Any, batch: Any) -> float:
    loss = model(**batch).loss
    loss.backward()
    return float(loss.item())


def train(
    model: Any,
    loader: Iterable[Any],
    steps: int,
    rate: float,
    head_rate: float | None = None,
    backward: Backward = _in_one_pass,
) -> list[float]:
    """Trains with AdamW, over as many passes of `loader` as it takes, and returns each step's loss."""
    groups = [
        {
            "params": [weight],
            "lr": head_rate if head_rate and name.startswith("classifier.") else rate,
            "weight_decay": 0.01 if weight.ndim > 1 else 0.0,
        }
        for name, weight in model.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, rate, eps=1e-6, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    losses = []
    for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        losses.append(backward(model, batch))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()
    return losses
