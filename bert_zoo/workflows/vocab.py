"""`vocab`: text to a WordPiece vocabulary."""

from pathlib import Path

from bert_zoo import files
from bert_zoo.console import log
from bert_zoo.decoding import TextFile
from bert_zoo.errors import UserError
from bert_zoo.settings import VocabSettings
from bert_zoo.text import vocabulary


def run(settings: VocabSettings) -> Path:
    paths = files.expand(settings.input)
    into_folder = settings.output.endswith("/") or Path(settings.output).expanduser().is_dir()
    target = str(Path(settings.output, "vocab.txt")) if into_folder else settings.output
    output = files.new_file(target, settings.overwrite, paths)
    lines = (line for path in paths for line in TextFile(path, settings.encoding).lines())
    counts = vocabulary.count_words(lines, settings.lower_case)
    if not counts:
        raise UserError(f"{settings.input}: the corpus is empty.")
    log.info("Learning from %s words, %s of them distinct.", f"{counts.total():,}", f"{len(counts):,}")
    tokens = vocabulary.learn(counts, settings.size)
    known = set(tokens)
    unknown = sum(count for word, count in counts.items() if not known.issuperset(word)) / counts.total()
    files.write_text(output, "".join(f"{token}\n" for token in tokens))
    say = log.warning if unknown > 0.01 else log.info
    say("Wrote %s tokens to %s; %.2f%% of the words are unknown to it.", f"{len(tokens):,}", output, 100 * unknown)
    return output
