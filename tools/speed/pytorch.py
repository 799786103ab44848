"""PyTorch and `transformers`: batches padded to their longest row, fused Adam, and logits only where they are read."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch.nn import functional

from tools.speed import worker
from tools.speed.worker import SIZES, Job, Ready

_FIXED_LENGTH = 128  # of the untuned SFLM step

torch.set_flush_denormal(True)  # as TensorFlow does


def _tensors(batch: Any, device: str = "cpu") -> Any:
    """Nested NumPy arrays as tensors. Ids and masks become int64, which `transformers` expects."""
    if isinstance(batch, dict):
        return {key: _tensors(value, device) for key, value in batch.items()}
    tensor = torch.from_numpy(batch).to(device)
    return tensor.long() if batch.dtype.kind in "ib" else tensor


def _inputs(view: dict[str, Any]) -> dict[str, Any]:
    names = {"token_ids": "input_ids", "padding_mask": "attention_mask", "segment_ids": "token_type_ids"}
    return {theirs: view[ours] for ours, theirs in names.items() if ours in view}


def _masked(states: Any, view: dict[str, Any]) -> tuple[Any, Any]:
    """The states at the masked-LM targets, and those targets' ids."""
    rows, slots = torch.nonzero(view["masked_weights"], as_tuple=True)
    return states[rows, view["masked_positions"][rows, slots]], view["masked_ids"][rows, slots]


def _training(job: Job, model: Any, loss: Callable[[Any], Any], decay: float = 0.01) -> Ready:
    """Steps of AdamW with clipping on `loss(batch)`, over the batches that our pipeline made."""
    device = "cuda" if job["on_gpu"] else "cpu"
    batches = [_tensors(batch, device) for batch in worker.batches(job)]
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=decay, fused=not job.get("untuned"))
    model.train()

    def step(index: int) -> float:
        with torch.autocast(device, torch.bfloat16, enabled=job["precision"] == "bfloat16"):
            value = loss(batches[index])
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return value.item()

    return Ready(step, lambda: {"versions": f"torch {torch.__version__}, transformers {transformers.__version__}"})


def _classifier(job: Job) -> Any:
    config = transformers.BertConfig(vocab_size=job["vocab_size"], num_labels=job["classes"], **SIZES)
    return transformers.BertForSequenceClassification(config)


def finetune(job: Job) -> Ready:
    """A new BERT classifier, or one on the job's `checkpoint` from the hub."""
    if "checkpoint" in job:
        classifiers = transformers.AutoModelForSequenceClassification
        model = classifiers.from_pretrained(job["checkpoint"], num_labels=job["classes"], dtype=torch.float32)
    else:
        model = _classifier(job)

    def loss(batch: Any) -> Any:
        # Every row is one text, so it needs no segment ids, which some families do not take.
        return model(batch["token_ids"], attention_mask=batch["padding_mask"], labels=batch["labels"]).loss

    return _training(job, model, loss)


def pretrain(job: Job) -> Ready:
    model = transformers.BertForPreTraining(transformers.BertConfig(vocab_size=job["vocab_size"], **SIZES))

    def loss(batch: Any) -> Any:
        outputs = model.bert(**_inputs(batch))
        states, truth = _masked(outputs.last_hidden_state, batch)
        words, order = model.cls(states, outputs.pooler_output)
        return functional.cross_entropy(words, truth) + functional.cross_entropy(order, batch["is_random"])

    return _training(job, model, loss)


def sflm(job: Job) -> Ready:
    model = transformers.RobertaForMaskedLM.from_pretrained(job["flags"]["model"].removeprefix("hf://"))
    return _training(job, model, lambda batch: sflm_loss(model, batch, bool(job.get("untuned"))), decay=0)


def sflm_loss(model: Any, batch: dict[str, Any], untuned: bool, threshold: float = 0.95) -> Any:
    """SFLM's loss, with one pass for each view. Alignment looks at this batch alone, which costs the same as a queue.

    Args:
        model: A `RobertaForMaskedLM`.
        batch: The views `labelled`, `weak` and `strong`, and the ids of the label `words` [classes].
        untuned: Whether to pad to a fixed length and compute logits at every position, as the paper's code does.
        threshold: The confidence from which a pseudo-label counts.
    """
    head, words = model.lm_head, batch["words"]

    def run_view(view: dict[str, Any]) -> tuple[Any, Any]:
        """The label words' logits [B, classes], and every position's state (or, untuned, its logits)."""
        token_ids, mask = view["token_ids"], view["padding_mask"]
        at_slots = (torch.arange(len(token_ids), device=token_ids.device), view["slots"][:, 0])
        if untuned:
            padding = (0, _FIXED_LENGTH - token_ids.shape[1])
            logits = model(functional.pad(token_ids, padding), functional.pad(mask, padding)).logits
            return logits[at_slots][:, words], logits
        states = model.roberta(token_ids, mask).last_hidden_state
        transformed = head.layer_norm(functional.gelu(head.dense(states[at_slots])))
        return functional.linear(transformed, head.decoder.weight[words], head.decoder.bias[words]), states

    with torch.no_grad():
        model.eval()
        teacher_logits, _ = run_view(batch["weak"])
        model.train()
        teacher = teacher_logits.softmax(1)
        confidence, pseudo_labels = functional.normalize(teacher / teacher.mean(0), p=1).max(1)

    labelled_logits, _ = run_view(batch["labelled"])
    supervised_loss = functional.cross_entropy(labelled_logits, batch["labelled"]["labels"])

    strong_logits, strong_outputs = run_view(batch["strong"])
    row_losses = functional.cross_entropy(strong_logits, pseudo_labels, reduction="none")
    self_training_loss = (row_losses * (confidence >= threshold)).mean()

    masked_outputs, masked_ids = _masked(strong_outputs, batch["strong"])
    masked_logits = masked_outputs if untuned else head(masked_outputs)
    masked_lm_loss = functional.cross_entropy(masked_logits, masked_ids)
    return supervised_loss + 0.5 * self_training_loss + 0.1 * masked_lm_loss


def serve(job: Job) -> Ready:
    model, requests = _classifier(job).eval(), worker.requests(job)
    tokenizer = transformers.BertTokenizer(job["vocab"])

    @torch.inference_mode()
    def step(index: int) -> Any:
        inputs = tokenizer(requests[index], padding=True, truncation=True, max_length=128, return_tensors="pt")
        return model(**inputs).logits.softmax(1).numpy()

    return Ready(step)


def multiply(job: Job) -> Ready:
    matrix = torch.randn(job["size"], job["size"])
    return Ready(lambda _: matrix @ matrix)
