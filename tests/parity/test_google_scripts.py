"""The four drop-in scripts, against the outputs of Google's own."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.fileio import ledger
from tests import helpers
from tests.fileio.planted import Planted

VECTORS = {
    False: [
        ("[CLS] h g [SEP] [MASK] [MASK] [MASK] [MASK] ##x h a [SEP]", [4, 5, 6, 7], "d e f g", 1),
        ("[CLS] [MASK] b ##x d [MASK] [SEP] g ##x h a [SEP]", [1, 4, 5, 8], "a c d ##x", 0),
        ("[CLS] ##x e a c [MASK] [SEP] a [MASK] [MASK] c [SEP]", [3, 5, 8, 9], "d b b ##x", 1),
    ],
    True: [
        ("[CLS] [MASK] b ##x c d [SEP] f [MASK] h [MASK] [SEP]", [1, 7, 8, 10], "a g ##x a", 0),
        ("[CLS] [MASK] g [SEP] d e [MASK] g ##x [MASK] a [SEP]", [1, 4, 6, 9], "h d f h", 1),
        ("[CLS] f ##x e d [MASK] [SEP] f [MASK] [MASK] h [SEP]", [3, 5, 8, 9], "e c g ##x", 1),
    ],
}


def parsed(path):
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(str(path)).as_numpy_iterator())
    return [
        {
            name: list(lists.int64_list.value or lists.float_list.value)
            for name, lists in example.features.feature.items()
        }
        for example in examples
    ]


def results(folder):
    return dict(line.split(" = ") for line in (folder / "eval_results.txt").read_text().splitlines())


@pytest.fixture
def release(reference):
    start = reference / "start"
    return {"bert_config_file": start / "bert_config.json", "init_checkpoint": start / "bert_model.ckpt"}


def test_googles_records_are_reproduced(reference, tmp_path):
    flags = {"input_file": reference / "corpus.txt", "vocab_file": reference / "start" / "vocab.txt", "dupe_factor": 2}
    bert_zoo.create_pretraining_data(**flags, max_seq_length=64, max_predictions_per_seq=10, output_file=tmp_path / "x")
    assert parsed(tmp_path / "x") == parsed(reference / "records.tfrecord")


@pytest.mark.parametrize("whole_words", [False, True])
def test_the_test_vectors_across_two_inputs_and_two_outputs(cli, tmp_path, whole_words):
    tokens = [*helpers.SPECIAL, *"abcdefgh", "##x"]
    for name, text in {
        "vocab": "\n".join(tokens),
        "in1": "a bx c\r\nd e\n",
        "in2": "f gx h a\n\nh g\nfx e d c b\n",
    }.items():
        (tmp_path / name).write_text(text)
    flags = {"max_seq_length": 12, "max_predictions_per_seq": 4, "random_seed": 1, "dupe_factor": 1}
    flags |= {"input_file": tmp_path / "in*", "output_file": f"{tmp_path}/a,{tmp_path}/b", "masked_lm_prob": 0.3}
    assert (
        cli("create_pretraining_data", **flags, vocab_file=tmp_path / "vocab", do_whole_word_mask=whole_words).status
        == 0
    )
    (first, third), (second,) = parsed(tmp_path / "a"), parsed(tmp_path / "b")
    for row, expected in zip((first, second, third), VECTORS[whole_words], strict=True):
        inputs, labels = (" ".join(tokens[at] for at in row[key]) for key in ("input_ids", "masked_lm_ids"))
        assert (inputs, row["masked_lm_positions"], labels, *row["next_sentence_labels"]) == expected


def test_records_replace_their_file_but_no_input(sample, cli, tmp_path):
    planted = Planted(tmp_path / "out")
    corpus = shutil.copy(sample / "corpus.txt", tmp_path / "out")
    flags = {"input_file": corpus, "vocab_file": sample / "vocab.txt", "dupe_factor": 1}
    (tmp_path / "out" / "records").write_text("an earlier result")
    assert "Replacing" in cli("create_pretraining_data", **flags, output_file=tmp_path / "out" / "records").err
    assert len(parsed(tmp_path / "out" / "records")[0]["input_ids"]) == 128
    cli("create_pretraining_data", **flags, output_file=corpus).refused("also an input")
    planted.assert_whole()


def test_a_users_metrics_file_in_the_output_dir_is_not_replaced(reference, release, cli, tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    flags = release | {"input_file": reference / "records.tfrecord", "max_seq_length": 64, "output_dir": tmp_path}
    cli("run_pretraining", "--do_train", **flags, max_predictions_per_seq=10).refused("metrics.jsonl")
    assert (tmp_path / "metrics.jsonl").read_text() == "mine"


def test_evaluating_the_start_gives_googles_first_loss(reference, release, cli, tmp_path):
    flags = release | {"input_file": reference / "records.tfrecord", "output_dir": tmp_path, "do_eval": True}
    cli("run_pretraining", **flags).refused("--max_seq_length is 128", "made with 64")
    assert cli("run_pretraining", **flags, max_seq_length=64, max_predictions_per_seq=10, max_eval_steps=1).status == 0
    found, first = results(tmp_path), helpers.json_lines((reference / "losses.jsonl").read_text())[0]
    tasks = (f"{task}_{figure}" for task in ("masked_lm", "next_sentence") for figure in ("accuracy", "loss"))
    assert list(found) == ["global_step", "loss", *tasks]
    assert (found["global_step"], float(found["loss"])) == ("0", pytest.approx(first["loss"], abs=1e-4))


@pytest.mark.slow
def test_a_stopped_pretraining_ends_as_an_unbroken_one(reference, release, cli, tmp_path, monkeypatch):
    config = shutil.copy(release["bert_config_file"], tmp_path)  # with no vocabulary beside it
    flags = release | {"input_file": reference / "records.tfrecord", "bert_config_file": config, "do_train": True}
    flags |= {"max_seq_length": 64, "max_predictions_per_seq": 10, "num_train_steps": 7, "num_warmup_steps": 2}
    flags |= {"save_checkpoints_steps": 1, "log_steps": 1, "use_tpu": False}
    assert cli("run_pretraining", **flags, output_dir=tmp_path / "whole").status == 0
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 4)
        assert cli("run_pretraining", **flags, output_dir=tmp_path / "base").status == 130
    (tmp_path / "base" / ledger.FILE_NAME).unlink()  # as an earlier release left it
    planted = Planted(tmp_path / "base", "model.ckpt-1.index.bak", "model.ckpt-1.data-notes")
    assert "after step 3" in cli("run_pretraining", **flags, output_dir=tmp_path / "base").err
    planted.assert_whole()
    assert tf.train.latest_checkpoint(str(tmp_path / "base")) == str(tmp_path / "base" / "model.ckpt-7")
    assert len(list(tmp_path.glob("base/*.index"))) == 5
    whole, base = (tf.train.load_checkpoint(str(tmp_path / name)) for name in ("whole", "base"))
    assert base.get_tensor("global_step") == 7
    for name, shape in tf.train.list_variables(str(release["init_checkpoint"])):
        for saved in (name, f"{name}/adam_m", f"{name}/adam_v"):
            assert base.get_tensor(saved).shape == tuple(shape)
            np.testing.assert_array_equal(base.get_tensor(saved), whole.get_tensor(saved))


@pytest.fixture(scope="module")
def shared(reference):
    start = reference / "start"
    return {"bert_config_file": start / "bert_config.json", "vocab_file": start / "vocab.txt", "max_seq_length": 32}


@pytest.fixture(scope="module")
def mrpc(real):
    return real / "data" / "glue" / "MRPC"


@pytest.fixture(scope="module")
def output(reference, shared, mrpc, tmp_path_factory):
    """A classifier, trained from a checkpoint of our own `run_pretraining` among a user's files."""
    base, folder = tmp_path_factory.mktemp("base"), tmp_path_factory.mktemp("mrpc")
    records = {"input_file": reference / "records.tfrecord", "max_seq_length": 64, "max_predictions_per_seq": 10}
    bert_zoo.run_pretraining(**shared | records, do_train=True, num_train_steps=1, num_warmup_steps=0, output_dir=base)
    planted = Planted(folder)
    flags = shared | {"task_name": "MRPC", "data_dir": mrpc, "init_checkpoint": base / "model.ckpt-1"}
    bert_zoo.run_classifier(**flags, do_train=True, do_eval=True, num_train_epochs=0.1, output_dir=folder)
    planted.assert_whole()
    return folder


def test_run_classifier_needs_a_trained_head_or_a_whole_step(release, shared, mrpc, cli, tmp_path):
    flags = release | shared | {"task_name": "MRPC", "data_dir": mrpc, "output_dir": tmp_path}
    cli("run_classifier", "--do_eval", **flags).refused("trained classifier head")
    cli("run_classifier", "--do_train", **flags, num_train_epochs=0.001).refused("no whole step")


@pytest.mark.slow
def test_run_classifier_writes_the_scores_of_evaluate_and_googles_records(mrpc, output):
    found, ours = results(output), bert_zoo.evaluate(model=output, task="glue/mrpc", data_dir=mrpc)
    assert list(found) == ["eval_accuracy", "eval_loss", "global_step", "loss"]
    assert list(map(float, found.values())) == pytest.approx([ours["accuracy"], ours["loss"], 11, ours["loss"]])
    rows = parsed(output / "eval.tf_record")
    assert (len(rows), len(rows[0]["input_ids"]), rows[0]["label_ids"], rows[0]["is_real_example"]) == (
        408,
        32,
        [1],
        [1],
    )


@pytest.mark.slow
def test_run_classifier_predicts_as_predict_does(shared, mrpc, output, cli, tmp_path):
    flags = shared | {"task_name": "MRPC", "data_dir": mrpc, "init_checkpoint": output / "model.ckpt-11"}
    assert cli("run_classifier", "--do_predict", **flags, output_dir=tmp_path / "test").status == 0
    expected = [
        list(row["probabilities"].values()) for row in bert_zoo.predict(model=output, task="glue/mrpc", data_dir=mrpc)
    ]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "test" / "test_results.tsv", delimiter="\t"), expected, atol=1e-6)
    cli(
        "run_classifier", "--do_eval", **shared, task_name="mnli", data_dir=mrpc.parent / "MNLI", output_dir=output
    ).refused("output_weights", "another shape")


@pytest.mark.slow
def test_extract_features_gives_the_states_of_embed(shared, output, cli, tmp_path):
    (tmp_path / "in.txt").write_text("the ||| a ||| of\n\nThe é\n")
    flags = shared | {"init_checkpoint": output / "model.ckpt-11", "input_file": tmp_path / "in.txt"}
    assert cli("extract_features", **flags, output_file=tmp_path / "out.jsonl").status == 0
    lines = helpers.json_lines((tmp_path / "out.jsonl").read_text("ascii"))
    assert [line["linex_index"] for line in lines] == [0, 1, 2]
    tokens = [[feature["token"] for feature in line["features"]] for line in lines]
    assert (tokens[0][-4:], tokens[1]) == (["a", "[SEP]", "of", "[SEP]"], ["[CLS]", "[SEP]"])
    layers = lines[2]["features"][0]["layers"]
    assert [layer["index"] for layer in layers] == [-1, -2]
    np.testing.assert_allclose(layers[0]["values"], bert_zoo.load(output).embed(["The é"], pooling="cls")[0], atol=2e-6)
    cli("extract_features", **flags, output_file=output / "model.ckpt-11.index").refused("part of the model")
    cli("extract_features", **flags, output_file=tmp_path / "in.txt").refused("also an input")
    cli("extract_features", **flags, layers="-3", output_file=tmp_path / "x").refused("no block -3")


def test_xnli_and_a_casing_that_contradicts_the_release(reference, release, cli, tmp_path):
    (tmp_path / "multinli").mkdir()
    (tmp_path / "multinli" / "multinli.train.zh.tsv").write_text('p\th\tl\n"a\tb\tcontradictory\na\tc\tneutral\n')
    (tmp_path / "xnli.dev.tsv").write_text(
        "".join(f"{first}\tneutral\t\t\t\t\ta\tb\n" for first in ("language", "en", "zh"))
    )
    flags = release | {"task_name": "XNLI", "data_dir": tmp_path, "vocab_file": reference / "start" / "vocab.txt"}
    flags |= {"output_dir": tmp_path / "out", "max_seq_length": 16, "train_batch_size": 2}
    assert json.loads(cli("run_classifier", "--do_train", "--do_eval", **flags).out)["global_step"] == 3
    assert [[row["label_ids"] for row in parsed(tmp_path / "out" / f"{n}.tf_record")] for n in ("train", "eval")] == [
        [[0], [2]],
        [[2]],
    ]
    flags["init_checkpoint"] = "cased_L-12_H-768_A-12/bert_model.ckpt"
    cli("run_classifier", "--do_train", **flags).refused("--do_lower_case=True contradicts")
