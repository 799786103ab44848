"""`vocab`: text to a WordPiece vocabulary."""

from pathlib import Path

from bert_zoo.console import log
from bert_zoo.corpus import reading
from bert_zoo.errors import UserError
from bert_zoo.fileio.paths import locate
from bert_zoo.runs import output_file
from bert_zoo.settings.commands import VocabSettings
from bert_zoo.store import loading
from bert_zoo.tokenization import vocabulary, vocabulary_file
from bert_zoo.tokenization.wordpiece import VOCABULARY_FILE, WordPiece

_DEFAULT_SIZE = 30_000
_DEFAULT_ADDED = 1000
_TOLERABLE_UNKNOWN_SHARE = 0.01


def run(settings: VocabSettings) -> Path:
    """Learns a vocabulary or extends one, and returns the path of the vocab.txt."""
    target = settings.output
    if target.endswith("/") or locate(target).is_dir():
        target = str(locate(target) / VOCABULARY_FILE)
    not_text = [target] if settings.extend is None else [target, settings.extend]
    paths = reading.corpus_files(settings.input, *not_text)
    output = _claim_output(target, settings, paths)
    base = _open_base(settings.extend, settings) if settings.extend is not None else None
    texts = reading.texts(paths, reading.Options(settings.encoding, settings.text_column, sheet=settings.sheet))

    if base is None:
        lower_case = settings.lower_case is not False
        counts, strip_accents = vocabulary.count_and_choose_accents(texts, lower_case)
        _check_corpus(counts, settings)
        if lower_case and not strip_accents:
            log.info("Accents and other marks are kept, as they tell words apart in this corpus.")
        tokens = vocabulary.learn(counts, settings.size or _DEFAULT_SIZE)
        tokenizer = WordPiece(tokens, str(output), lower_case, strip_accents)
    else:
        counts = vocabulary.count_with(texts, base.words)
        _check_corpus(counts, settings)
        tokenizer = base.with_tokens(vocabulary.extend(base, counts, settings.size or base.size + _DEFAULT_ADDED))
        log.info(
            "Added %s tokens. Give the file to `data` or `finetune` as --vocab.", f"{tokenizer.size - base.size:,}"
        )

    vocabulary_file.write(output, tokenizer)
    _report(tokenizer, counts, output)
    return output


def _claim_output(target: str, settings: VocabSettings, corpus_paths: list[Path]) -> Path:
    models = [settings.extend] if settings.extend and locate(settings.extend).is_dir() else []
    output = output_file.claim(target, settings.overwrite, inputs=[*corpus_paths, settings.extend], models=models)
    vocabulary_file.check_writable(output)
    return output


def _open_base(source: str, settings: VocabSettings) -> WordPiece:
    base = loading.open_tokenizer(source, settings.lower_case, for_training=True)
    if not isinstance(base, WordPiece):
        raise UserError(
            f"--extend: the tokenizer of {source} is {base.TYPE.upper()}, and only WordPiece can be extended."
        )
    if base.size > len(base.tokens):
        raise UserError(f"--extend: {source} has added tokens after its vocabulary, whose ids new tokens would take.")
    if settings.size and settings.size <= base.size:
        raise UserError(f"--size counts all tokens, so it must be above the {base.size:,} of {source}.")
    return base


def _check_corpus(counts: vocabulary.Counts, settings: VocabSettings) -> None:
    if not counts:
        raise UserError(f"{settings.input}: the corpus is empty.")
    log.info("Learning from %s words, %s of them distinct.", f"{counts.total():,}", f"{len(counts):,}")


def _report(tokenizer: WordPiece, counts: vocabulary.Counts, output: Path) -> None:
    known = set(tokenizer.tokens)
    unknown_share = sum(count for word, count in counts.items() if not known.issuperset(word)) / counts.total()
    summary = f"Wrote {tokenizer.size:,} tokens to {output}; {unknown_share:.2%} of the words are unknown to it."
    if unknown_share > _TOLERABLE_UNKNOWN_SHARE:
        log.warning("%s Raise --size to make room for their characters.", summary)
    else:
        log.info("%s", summary)
