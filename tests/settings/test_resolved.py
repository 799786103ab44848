"""A value comes from the flag, else from the stored run, else from today's default."""

import json
import pydoc

import hypothesis
import pytest
from hypothesis import strategies as st

import bert_zoo
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.runs import output_folder
from bert_zoo.settings import defaults, schema
from bert_zoo.settings.resumable import Default
from bert_zoo.tokenization import vocabulary
from sflm_tf import cli as sflm_cli
from tests import helpers

SCHEMAS = {f"bert_zoo.{each.name}": each.settings for each in COMMANDS}
SCHEMAS |= {f"sflm_tf.{each.name}": each.settings for each in sflm_cli.COMMANDS}


class Claimed(Exception):
    pass


def resolved(function, flags):
    """The settings and the fingerprints of a run, which is stopped as it asks for its folder."""

    def stop(settings, command, fingerprints, inputs=()):
        raise Claimed(settings.as_json(), json.loads(json.dumps(fingerprints)))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Claimed) as caught:
        patch.setattr(output_folder, "claim", stop)
        pydoc.locate(function)(**flags)
    return caught.value.args


@pytest.fixture(scope="module")
def commands(sample, pool, words, classifier, tmp_path_factory):
    model = helpers.random_model(tmp_path_factory.mktemp("start"), words, "pretrained", num_hidden_layers=1)
    rows = {"model": model, "train": sample / "train.csv"}
    few_shot = rows | {"unlabeled": pool}
    return {
        "data": ("bert_zoo.data", {"input": sample / "corpus.txt", "vocab": sample / "vocab.txt"}),
        "pretrain": ("bert_zoo.pretrain", {"model": model, "data": sample / "records"}),
        "finetune": ("bert_zoo.finetune", rows),
        "finetune with dev": ("bert_zoo.finetune", rows | {"dev": sample / "more_dev.csv"}),
        "distill": ("bert_zoo.distill", {"model": classifier, "input": pool}),
        "compare": ("bert_zoo.compare", rows | {"encoders": "origin"}),
        "relabel": ("bert_zoo.relabel", {"model": model, "input": sample / "train.csv"}),
        "sflm": ("sflm_tf.train", few_shot),
        "combined": ("sflm_tf.train", few_shot | {"sentence_model": model}),
        "cotraining": ("sflm_tf.train", few_shot | {"model": classifier, "prompt_model": model}),
        "embedding": ("sflm_tf.train", few_shot | {"model": classifier}),
        "split": ("sflm_tf.split", {"input": sample / "train.csv", "shots": 2}),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("data", "split", "compare", "relabel", "finetune"),
        *map(helpers.slow, ("pretrain", "finetune with dev", "distill", "sflm", "combined", "cotraining", "embedding")),
    ],
)
def test_typing_resolved_values_changes_nothing(commands, name, tmp_path):
    function, flags = commands[name]
    flags = flags | {"output": str(tmp_path / "never written")}
    settings, fingerprints = resolved(function, flags)
    names = sorted({field.name for field in schema.flags(SCHEMAS[function])} - {"output"})
    # The defaults that were filled in are the ones that could mislead, so each is typed alone as well.
    filled_in = [{each} for each in names if settings[each] not in (getattr(SCHEMAS[function], each, None), None)]

    @hypothesis.settings(max_examples=4)
    @hypothesis.given(st.sets(st.sampled_from(names), min_size=len(names) // 4))
    @hypothesis.example(set(names))
    def check(typed):
        assert resolved(function, {each: settings[each] for each in typed} | flags) == (settings, fingerprints)

    for alone in filled_in:
        if alone.isdisjoint(flags):
            check = hypothesis.example(alone)(check)
    check()


def test_a_run_stores_and_logs_what_was_chosen_and_keeps_it(pretrained, sample, cli, tmp_path, monkeypatch):
    flags = {"model": pretrained, "train": sample / "train.csv", "output": tmp_path}
    first = cli("finetune", **flags, steps=2, batch_size=4)
    assert "Using --learning_rate=0.0024, as that suits a width of 16." in first.err
    stored = json.loads((tmp_path / "run.json").read_text())
    assert (stored["settings"]["max_length"], stored["settings"]["precision"]) == (32, "float32")
    assert stored["reasons"]["max_length"] == "the model reads no more"

    monkeypatch.setattr(defaults, "finetuning_rate", lambda *_: Default(0.5, "it is new"))
    longer = cli("finetune", **flags, steps=3)
    assert "Using --batch_size=4, as the run was begun with it." in longer.err
    kept = json.loads((tmp_path / "zoo.json").read_text())["settings"]
    assert (kept["steps"], kept["batch_size"], kept["learning_rate"]) == (3, 4, pytest.approx(0.0024))
    cli("finetune", **flags, batch_size=8).refused("batch_size was 4, now 8")
    assert "nothing is left to do" in cli("finetune", **flags, log_steps=1, learning_rate=kept["learning_rate"]).err


def test_a_rate_that_is_typed_as_the_log_gives_it_resumes_the_run(pretrained, sample, cli, tmp_path):
    flags = {"model": pretrained, "data": sample / "records", "optimizer": "muon", "steps": 0, "output": tmp_path}
    log = cli("pretrain", **flags).err
    rate = log.partition("--learning_rate=")[2].partition(",")[0]
    assert cli("pretrain", **flags, learning_rate=rate).status == 0


def test_a_learned_vocabulary_is_not_learned_again(sample, tmp_path, monkeypatch):
    flags = {"encoder": "origin", "set": helpers.ONE_BLOCK, "train": sample / "train.csv", "output": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        helpers.stop_after(patch, 1)
        bert_zoo.finetune(**flags, steps=2, log_steps=1)
    monkeypatch.delattr(vocabulary, "learn_tokenizer")
    assert bert_zoo.finetune(**flags).labels == ["fruit", "动物"]
