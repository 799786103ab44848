"""The benchmark's peers must do the work that we do, and the docs' tables must be those of the stored results."""

import re
import sys

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers
from tools.docs import pretraining_tables, tables
from tools.speed import plain_data, race
from tools.speed.rows import Rows


def test_the_plain_tokenizer_gives_our_ids(real):
    tokenizer = WordPiece.read(real / "data" / "vocab" / "bert-base-chinese" / "vocab.txt", True)
    texts = [*helpers.AWKWARD, "x" * 201]
    for language in ("en", "zh"):
        texts += min((real / "data" / "corpus" / language).glob("wiki*")).read_text().split("\n")[:500]
    assert plain_data.lists(tokenizer, texts) == tokenizer.lists(texts) == tokenizer(texts).to_list()


@pytest.mark.slow
def test_the_pytorch_peer_has_our_sflm_loss(transformers, byte_pair, sample, pool, tmp_path):
    import torch

    from tools.speed import pytorch

    torch.manual_seed(0)
    tokenizer = byte_pair[0]
    sizes = {"vocab_size": tokenizer.size, "max_position_embeddings": 132, "type_vocab_size": 1}
    config = transformers.RobertaConfig(**helpers.ONE_BLOCK | helpers.NO_DROPOUT | sizes, initializer_range=0.5)
    config.pad_token_id = 1
    (model := transformers.RobertaForMaskedLM(config)).save_pretrained(tmp_path / "peer")
    for name, content in tokenizer.files().items():
        (tmp_path / "peer" / name).write_bytes(content)
    flags = {"template": "{text} {mask}", "label_words": "fruit:as,动物:sas", "supervised_share": 0, "threshold": 0.9}
    flags["balanced_loss"] = False  # as in the recipe that is timed
    rows = {"train": sample / "train.csv", "unlabeled": pool}
    ours = sflm_tf.prepare(model=tmp_path / "peer", output=tmp_path / "out", **rows, **flags)
    batch = next(iter(ours.batches))
    logs = ours.model.objective(ours.model.add_loss_weights(batch))
    arrays = tf.nest.map_structure(np.array, batch) | {"words": np.array(ours.model.prompt.word_ids)[:, 0]}
    assert logs["self_training_loss"] > 0
    for untuned in (False, True):
        theirs = pytorch.sflm_loss(model, pytorch._tensors(arrays), untuned, threshold=0.9)
        assert theirs.item() == pytest.approx(float(logs["loss"]), abs=1e-4)


def test_contenders_take_turns_and_a_failure_is_named(tmp_path):
    def contender(name, code):
        job = {"work": "command", "steps": 1, "line": [sys.executable, "-c", code]}
        return race.Contender(name, sys.executable, "ours", job)

    order = tmp_path / "order"
    with (tmp_path / "log").open("w") as log:
        found = race.run([contender(name, f"open({str(order)!r}, 'a').write({name!r})") for name in "ab"], 2, log)
        with pytest.raises(RuntimeError, match="broken ended with 1"):
            race.run([contender("broken", "exit(3)")], 1, log)
    assert order.read_text() == "ababba"
    assert [len(timings["seconds"]) for timings in found.values()] == [2, 2]


def test_with_a_gpu_only_training_is_timed_and_its_contenders_see_that_gpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Stand-in $1")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert race.machine()["gpu"] is None  # the tests hide all GPUs
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert race.machine()["gpu"] == "Stand-in --id=3"

    rows = Rows(tmp_path, tmp_path, "python", "python", "python", "bfloat16", on_gpu=True).all()
    assert not {"multiply", "serve_1", "data"} & set(rows)
    ours, pytorch, *others = rows["finetune_sst2"]()
    assert (pytorch.name, pytorch.job["precision"], pytorch.job["on_gpu"]) == ("PyTorch", "bfloat16", True)
    assert {each.module for each in others} == {"hub"}

    line = ["/bin/sh", "-c", f"echo $CUDA_VISIBLE_DEVICES > {tmp_path / 'seen'}"]
    with (tmp_path / "log").open("w") as log:
        race.run([ours._replace(job=ours.job | {"work": "command", "steps": 1, "line": line})], 1, log)
    assert (tmp_path / "seen").read_text() == "3\n"


def test_the_docs_tables_are_those_of_the_stored_results():
    text = "".join(page.read_text() for page in tables.DOCS.glob("*.md"))
    assert tables.refreshed(text) == text != (emptied := re.sub(r"(-->\n)\n(\|.*\n)+", r"\1", text))
    assert tables.refreshed(emptied) == text


def test_a_gain_is_taken_over_no_pretraining_at_the_same_rate():
    scores = {(1e-4, "none"): 0.4, (1e-4, "unchanged"): 0.5, (2e-4, "unchanged"): 0.52, (2e-4, "none"): 0.49}
    runs = [
        {"start": start, "learning_rate": rate, "seed": 0, "score": score, "left_out": [score, score]}
        for (rate, start), score in scores.items()
    ]
    _, *rows = pretraining_tables.gain({"runs": runs})
    assert [row[4] for row in rows] == ["", "+10.00 ± 0.00", "+3.00 ± 0.00", ""]
