"""The manual: its size, its links, and every command and Python example in it.

The examples run in miniature. Tiny models stand in for those on the hub, and runs are cut to one step.
"""

import dataclasses
import importlib.util
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas
import pytest

import bert_zoo
from bert_zoo.cli import app
from bert_zoo.cli.command import Command
from bert_zoo.cli.commands import COMMANDS
from bert_zoo.tokenization.wordpiece import WordPiece
from sflm_tf.cli import COMMANDS as SFLM_COMMANDS
from tests import helpers
from tests.search import samples

PAGES = [helpers.ROOT / "README.md", helpers.ROOT / "CHANGELOG.md", *sorted((helpers.ROOT / "docs").glob("*.md"))]
PROGRAMS = {"bert-zoo": COMMANDS, "sflm": SFLM_COMMANDS}
NEEDS_A_CLOUD = "gs://"
SIZES = helpers.TINY | {"max_position_embeddings": 512}


def examples(page):
    """Each Python example as its source, and each line of shell as a list of words, in order."""
    for language, code in re.findall(r"^```(sh|bash|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            yield code
        else:
            yield from filter(
                None, (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
            )


def runs_something(page):
    return any(isinstance(example, str) or example[0] in PROGRAMS for example in examples(page))


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_each(PAGES)
def test_a_page_is_short_and_its_links_lead_somewhere(page):
    assert len(page.read_text().split()) <= 2500
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), (target, anchor)


@for_each(PAGES)
def test_every_command_passes_its_checks_and_every_tool_exists(page):
    for words in examples(page):
        if words[0] in PROGRAMS:
            (command,) = (each for each in PROGRAMS[words[0]] if each.name == words[1])
            assert isinstance(command.check(app.parse(command, words[2:])), command.settings)
        elif words[:2] == ["python", "-m"]:
            assert importlib.util.find_spec(words[2]), words[2]


@pytest.fixture(scope="module")
def project(real, tmp_path_factory):
    """A user's folder, with every file that the examples take for granted."""
    folder = tmp_path_factory.mktemp("project")
    words = WordPiece.read(real / "data/vocab/bert-base-uncased/vocab.txt", True)
    base = helpers.random_model(folder / "runs/base", words, "pretrained", **SIZES)
    mine = helpers.random_model(folder / "runs/mine", words, "classifier", **SIZES)
    helpers.random_model(folder / "reranker", words, "regression", **SIZES)
    for model, name in ((base, "my_model"), (mine, "sentiment")):
        shutil.copytree(model, folder / name)
    bert_zoo.convert(model=base, to="tf1", output=folder / "bert")
    shutil.copytree(base, folder / "hub")

    helpers.write_sample(folder)
    shutil.copy(base / "vocab.txt", folder)
    rows = pandas.read_csv(folder / "train.csv").replace({"label": {"fruit": "positive", "动物": "negative"}})
    for name in ("train", "dev", "test", "new", "reviews"):
        rows.to_csv(folder / f"{name}.csv", index=False)
    rows.to_excel(folder / "reviews.xlsx", index=False)
    rows.assign(query="fig").rename(columns={"text": "passage"}).to_csv(folder / "hits.csv", index=False)
    for name, table in {
        "train_pairs": samples.pairs(),
        "test_pairs": samples.pairs(),
        "judged": samples.graded(),
    }.items():
        pandas.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    for name in ("pool", "new", "texts", "reviews", "lines", "passages"):
        (folder / f"{name}.txt").write_text("\n".join(rows["text"][:40]) + "\n")
    (folder / "classes.txt").write_text("positive\nnegative\n")
    rows.assign(label=["other", *rows["label"][1:]]).to_csv(folder / "mixed.csv", index=False)
    rows.assign(label=["positive|negative", *rows["label"][1:]]).to_csv(folder / "topics.csv", index=False)
    for name in ("train", "test"):
        helpers.write_conll(folder / f"{name}.conll")
    for name in ("corpus/text.txt", "corpus/zh/text.txt"):
        (folder / name).parent.mkdir()
        shutil.copy(folder / "corpus.txt", folder / name)
    bert_zoo.finetune(model=base, train=rows, steps=1, output=folder / "runs/mine_trained").save(folder / "trained")
    shutil.rmtree(mine)
    (folder / "trained").rename(mine)
    pairs = bert_zoo.finetune(model=base, train=folder / "pairs.csv", steps=1)
    (bert_zoo.convert(model=pairs, to="tf1", output=folder / "mrpc_output") / "zoo_card.json").unlink()
    bert_zoo.data(input=folder / "corpus.txt", vocab=base, max_length=16, output=folder / "records")
    shutil.copytree(folder / "records", folder / "runs/records")
    for name, source in {"glue": "glue", "clue": "clue", "lm-bff": "lm-bff", "SST-2": "glue/SST-2"}.items():
        (folder / name).symlink_to(real / "data" / source)
    return folder


def with_stand_ins(text):
    text = re.sub(r"hf://\S*finetuned-sst-2[\w-]*", "sentiment", text).replace("$BERT", "bert")
    return re.sub(r"hf://[\w./-]+", "hub", re.sub(r"hf://cross-encoder/[\w-]+", "reranker", text))


def in_miniature(settings):
    small = {"steps": 1, "num_train_epochs": 0.02, "score_rows": 20, "folds": 2, "search_rates": False}
    small |= {"parameters": None, "set_for": None, "control": False, "dupe_factor": 1}
    small |= {name: getattr(settings, name, ())[:1] for name in ("seeds", "methods")} | {"encoders": ("origin",)}
    small["tasks"] = getattr(settings, "tasks", ())[:1] or ("rte",)
    if hasattr(settings, "encoder") or hasattr(settings, "encoders"):
        small["set"] = None if settings.model else (settings.set or {}) | SIZES
    if hasattr(settings, "batch_size"):
        small["batch_size"] = 4
    if hasattr(settings, "encoders"):
        small |= {"epochs": 0.002, "finetune_batch_size": 4}
    if hasattr(settings, "model") and (settings.model or "").startswith("hf://"):  # a recipe's, or a default
        small["model"] = "hub"
    if hasattr(settings, "sentence_model"):
        small["model"] = "hub"
    fields = {field.name for field in dataclasses.fields(settings)}
    return dataclasses.replace(settings, **{name: value for name, value in small.items() if name in fields})


def clear_output(words):
    """An example may write what another takes for granted."""
    flags = dict(word.partition("=")[::2] for word in words)
    output = Path(flags.get("--output", "absent"))
    if output.is_dir() and output != Path():
        shutil.rmtree(output)
    elif output.is_file():
        output.unlink()


@pytest.mark.slow
@for_each(list(filter(runs_something, PAGES)))
def test_the_examples_run(page, project, cli, sflm, tmp_path, monkeypatch, caplog):
    pytest.importorskip("sentence_transformers")
    pytest.importorskip("apache_beam")
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project", symlinks=True))
    caplog.set_level("INFO", "bert_zoo")  # and so it is restored
    check = Command.check
    monkeypatch.setattr(Command, "check", lambda command, values: in_miniature(check(command, values)))
    rows = pandas.read_csv("train.csv")
    names = {"bert_zoo": bert_zoo, "frame": rows, "labelled_frame": rows, "other_frame": rows[["text"]][:40]}
    for example in examples(page):
        if isinstance(example, str):
            for output in re.findall(r'(?:output=|save\()"([^"]+)"', example):
                clear_output([f"--output={output}"])
            exec(with_stand_ins(example), names)
        elif example[0] in PROGRAMS and NEEDS_A_CLOUD not in " ".join(example):
            clear_output(example)
            result = (cli if example[0] == "bert-zoo" else sflm)(*map(with_stand_ins, example[1:]))
            assert result.status == 0, (example, result.err)
        elif example[0] == "echo":
            subprocess.run(f"{shlex.join(example[:-2])} > {example[-1]}", shell=True, check=True)
