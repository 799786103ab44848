import collections
import csv
import hashlib
import json

import pytest

import bert_zoo
import sflm_tf
from sflm_tf import reading
from sflm_tf.settings import TrainSettings
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.sflm import user_inputs

FOLDERS = {"sst2": "SST-2", "sst5": "sst-5"} | {name: name for name in ("mr", "cr", "mpqa", "subj", "trec")}


@pytest.mark.parametrize("name", FOLDERS)
def test_the_official_splits_byte_for_byte(real, tmp_path, name):
    root, folder = real / "data" / "lm-bff", FOLDERS[name]
    sums = [line.split() for line in (root / "k-shot" / "checksum").read_text().splitlines()]
    official = {path: md5 for md5, path in sums if path.startswith(f"{folder}/")}
    for seed in (13, 21, 42, 87, 100):
        sflm_tf.split(
            task=f"fewshot/{name}", data_dir=root / folder, seed=seed, output=tmp_path / folder / f"16-{seed}"
        )
    assert len(official) == 15
    assert {path: hashlib.md5((tmp_path / path).read_bytes()).hexdigest() for path in official} == official


@pytest.mark.parametrize(("name", "folder"), [("cr", "lm-bff/cr"), ("stsb", "glue/STS-B"), ("mnli", "glue/MNLI")])
def test_train_reads_from_a_written_split_what_it_would_have_drawn(real, tmp_path, name, folder):
    flags = {"task": f"fewshot/{name}", "seed": 42}
    sflm_tf.split(data_dir=real / "data" / folder, output=tmp_path, **flags)
    drawn, written = (
        reading.read(TrainSettings(model="", output="", data_dir=str(path), **flags))
        for path in (real / "data" / folder, tmp_path)
    )
    assert (drawn.train.fingerprint(), drawn.dev.fingerprint()) == (
        written.train.fingerprint(),
        written.dev.fingerprint(),
    )
    assert sorted(texts for texts in drawn.pool if texts[0].strip()) == sorted(written.pool)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_users_file_keeps_its_form_and_the_pool_loses_its_labels(tmp_path, suffix):
    rows = [{"id": str(n), "review": f'row "{n}",\nnext', "mood": "ab"[n % 2]} for n in range(30)]
    source = tmp_path / f"all.{suffix}"
    with source.open("w", newline="") as file:
        if suffix == "csv":
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            file.write("\n".join(map(json.dumps, rows)))
    out = sflm_tf.split(input=source, shots=2, mu=3, output=tmp_path / "out")
    names = (f"train.{suffix}", f"dev.{suffix}", "unlabeled.csv")
    train, dev, pool = (user_inputs.read_rows(out / name) for name in names)
    assert all(row in rows for row in train + dev)
    assert collections.Counter(row["mood"] for row in train) == {"a": 2, "b": 2}
    assert {tuple(row) for row in pool} == {("review",)}
    assert len({row["review"] for row in train + dev + pool}) == 4 + 4 + 12


@pytest.mark.parametrize("name", user_inputs.FORMATS)
def test_every_format_gives_the_split_of_its_csv(sample, tmp_path, name):
    def split_as_train_reads_it(source, output):
        sflm_tf.split(input=source, shots=4, output=output)
        (train,), (dev,) = output.glob("train.*"), output.glob("dev.*")
        paths = {"train": str(train), "dev": str(dev), "unlabeled": str(output / "unlabeled.csv")}
        return train.suffix, reading.read(TrainSettings(model="", output="", **paths)).fingerprints()

    source = user_inputs.in_format(user_inputs.read_rows(sample / "train.csv"), name, tmp_path)
    _, expected = split_as_train_reads_it(sample / "train.csv", tmp_path / "plain")
    ending = {"csv.bz2": ".csv", "fasttext": ".fasttext"}.get(name, ".jsonl")
    assert split_as_train_reads_it(source, tmp_path / "out") == (ending, expected)


def test_overwrite_replaces_a_split_and_nothing_else(sample, sflm, tmp_path):
    output = tmp_path / "out"
    sflm_tf.split(input=sample / "train.csv", shots=4, output=output)
    assert unrecorded(output) == []
    planted = Planted(output, "test.csv", "train.jsonl")
    sflm("split", input=output / "train.csv", shots=1, output=output, overwrite=True).refused("the input")
    sflm_tf.split(input=sample / "train.csv", shots=2, mu=0, output=output, overwrite=True)
    assert len(user_inputs.read_rows(output / "train.csv")) == 4
    assert not (output / "unlabeled.csv").exists()
    rows = user_inputs.read_rows(sample / "train.csv")
    with pytest.raises(bert_zoo.UserError, match=r"train\.jsonl"):
        sflm_tf.split(input=rows, shots=2, output=output, overwrite=True)
    planted.assert_whole()


def test_refusals_lose_nothing(sample, sflm, tmp_path):
    flags = {"input": sample / "train.csv", "shots": 4, "output": tmp_path / "out"}
    sflm("split", **flags | {"shots": 8, "mu": 4}).refused("train.csv", "has too few rows: 32", "48 are needed")
    assert not flags["output"].exists()
    assert sflm("split", **flags).status == 0
    (flags["output"] / "train.csv").write_text("text,label\ncorrected by hand,fruit\n")
    before = helpers.contents(flags["output"])
    sflm("split", **flags).refused("train.csv", "edited")
    sflm("split", **flags, seed=1).refused("seed was 0")
    assert helpers.contents(flags["output"]) == before


def test_a_users_dev_rows_repeat_no_training_row(tmp_path):
    rows = [{"text": spelling, "label": "ab"[row % 2]} for row in range(16) for spelling in (f"no {row}", f"No {row}")]
    sflm_tf.split(input=rows, shots=4, mu=1, output=tmp_path)
    train, dev = (helpers.json_lines((tmp_path / f"{name}.jsonl").read_text()) for name in ("train", "dev"))
    assert len(dev) == 8
    assert not {row["text"].lower() for row in train} & {row["text"].lower() for row in dev}
