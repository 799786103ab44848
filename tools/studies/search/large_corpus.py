"""The peak memory of `evaluate --retrieval` with a large `--corpus`."""

import itertools
import tempfile
from pathlib import Path

from tools.studies import runner

_WORDS_A_PASSAGE = 8  # few, since the time grows with them and the memory should not


def measure(wikiqa: Path, passages: int) -> dict[str, int]:
    """Searches for WikiQA's test questions among so many different passages, which are made of its sentences."""
    sentences = [line.split("\t")[1] for line in (wikiqa / "train.txt").read_text("utf-8").splitlines()]
    openings = itertools.cycle(" ".join(sentence.split()[:_WORDS_A_PASSAGE]) for sentence in sentences)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "corpus.txt").open("w", encoding="utf-8") as corpus:
            corpus.writelines(f"{text} {number}\n" for number, text in zip(range(passages), openings, strict=False))
        flags = ["--retrieval", f"--model={runner.TINY_ENCODER}", f"--input={wikiqa.absolute() / 'test.txt'}"]
        megabytes = runner.peak_megabytes("bert_zoo.cli.commands", ["evaluate", *flags, "--corpus=corpus.txt"], folder)
    return {"megabytes": megabytes}
