"""`data`: turns a corpus into pre-training shards."""

import collections
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.corpus import beam, reading, records, sharding, worker_pool
from bert_zoo.corpus.reading import CorpusFile
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger, scratch
from bert_zoo.runs import output_folder, record
from bert_zoo.settings.commands import DataSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.store import loading
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.tokenizer import Tokenizer

_MOST_UNKNOWN = 0.05  # of the tokens, without a warning
_FEWEST_STORED = 0.7


class Totals(NamedTuple):
    """What the receipts of all chunks add up to.

    Attributes:
        counts: The numbers of documents, sentences, tokens and examples.
        shards: The entries of the `train` and the `eval` shards.
        stored_share: The share of the corpus's tokens that a pass over it stores. None if no receipt tells.
    """

    counts: collections.Counter[str]
    shards: dict[str, list[dict[str, Any]]]
    stored_share: float | None


def run(settings: DataSettings) -> Path:
    if (settings.runner and settings.workers) or (settings.beam_options and not settings.runner):
        raise UserError("--beam_options goes with --runner, and --workers without.")
    settings = record.resume(settings, "data")
    paths = reading.corpus_files(settings.input, settings.output, settings.vocab)
    pipeline = beam.empty_pipeline(settings) if settings.runner else None
    tokenizer = loading.open_tokenizer(settings.vocab, settings.lower_case, for_training=True)
    settings = settings.with_defaults(lower_case=Default(tokenizer.lower_case))
    options = reading.Options(settings.encoding, settings.text_column, settings.sheet)
    corpus = reading.open_files(paths, options)
    # This first pass finds an unreadable line before any work is done. Beam's corpus may be too large for one.
    document_count = 0 if pipeline else _count_documents(corpus)
    _check_not_empty(corpus, tokenizer, settings.input)

    manifest: dict[str, Any] = {
        "format_version": records.FORMAT_VERSION,
        "settings": settings.as_json("decisive"),
        "tokenizer": tokenizer_files.describe(tokenizer),
    }
    fingerprints = {
        "tokenizer": manifest["tokenizer"],
        "text_sha256": files.digest(paths),
        "formats": sorted({file.format for file in corpus}),
    }
    output = output_folder.claim(settings, "data", fingerprints, [settings.vocab, *paths])
    with output.held():
        if output.resuming and _is_finished(output.path):
            log.info("%s already holds this data; nothing is left to do.", settings.output)
            return output.path
        output.start([records.MANIFEST, *tokenizer.files(), *sharding.FILE_NAMES])
        tokenizer_files.write(tokenizer, output.path)

        worker_settings = dataclasses.replace(settings, output=str(output.path.absolute()))
        writer = sharding.ShardWriter(worker_settings, json.dumps(manifest["tokenizer"]))
        groups = sharding.file_groups(corpus)
        with files.written_by_others(output.path, *sharding.FILE_NAMES):
            if pipeline:
                beam.run(pipeline, writer, groups)
            else:
                _run_on_this_machine(writer, groups, document_count)

        totals = _add_up_receipts(output.path)
        _write_manifest(output.path, manifest, totals)
    _report(totals, settings)
    return output.path


def _count_documents(corpus: Sequence[CorpusFile]) -> int:
    return sum(1 for _ in reading.documents(corpus, split_sentences=False, limit=sharding.longest_document()))


def _check_not_empty(corpus: Sequence[CorpusFile], tokenizer: Tokenizer, source: str) -> None:
    for lines in reading.documents(corpus, split_sentences=False, limit=10_000):
        if any(tokenizer.lists(lines)):
            return
    raise UserError(f"{source}: the corpus is empty.")


def _is_finished(folder: Path) -> bool:
    """Whether the folder has its manifest, and every shard in that is undamaged."""
    if not (folder / records.MANIFEST).is_file():
        return False
    with files.versioned_json(folder / records.MANIFEST, records.FORMAT_VERSION) as manifest:
        return sharding.all_whole(folder, manifest["shards"])


def _run_on_this_machine(writer: sharding.ShardWriter, groups: Sequence[sharding.FileGroup], documents: int) -> None:
    finished_chunks = len(_receipts(writer.folder))
    if finished_chunks:
        log.info("Resuming %s: %d chunks are written already.", writer.folder, finished_chunks)
    chunks = (chunk for group in groups for chunk in writer.chunks(group))
    with console.progress("Documents", documents) as show_progress:
        done = 0
        for count in worker_pool.shared_out(writer.write, chunks, writer.settings):
            done += count
            show_progress(done, "")


def _receipts(folder: Path) -> list[Path]:
    return [folder / name for name in ledger.find(folder, [sharding.RECEIPT_NAMES])]


def _add_up_receipts(folder: Path) -> Totals:
    counts: collections.Counter[str] = collections.Counter()
    coverage: collections.Counter[str] = collections.Counter()
    shards: dict[str, list[dict[str, Any]]] = {"train": [], "eval": []}
    for path in _receipts(folder):
        receipt = files.read_json(path)
        counts.update(receipt["counts"])
        coverage.update(receipt.get("coverage", {}))
        for split in shards:
            shards[split] += receipt["shards"][split]
    if not shards["train"]:
        raise UserError(f"{folder}: no shard reached it. With --runner, it must be a folder that all workers share.")
    stored_share = coverage["stored_tokens"] / coverage["tokens"] if coverage["tokens"] else None
    return Totals(counts, shards, stored_share)


def _write_manifest(folder: Path, manifest: Mapping[str, Any], totals: Totals) -> None:
    """Marks the folder as finished, and removes the receipts."""
    path = folder / records.MANIFEST
    # Shards that were mended are the same as before, and a run that trains on them must find the same manifest.
    is_up_to_date = path.is_file() and files.read_json(path).get("shards") == totals.shards
    if not is_up_to_date:
        files.write_json(path, {**manifest, "counts": dict(totals.counts), "shards": totals.shards})
    files.remove(folder / sharding.RECEIPTS)
    scratch.clear_abandoned(folder)


def _report(totals: Totals, settings: DataSettings) -> None:
    counts = totals.counts
    unknown_share = counts["unknown_tokens"] / counts["tokens"]
    log.info(
        f"Read {counts['documents']:,} documents, {counts['sentences']:,} sentences and {counts['tokens']:,} tokens "
        f"({unknown_share:.2%} unknown)."
    )
    written = f"Wrote {counts['train_examples']:,} training and {counts['eval_examples']:,} held-out examples"
    if settings.next_sentence:
        random_share = counts["random_pairs"] / (counts["train_examples"] + counts["eval_examples"])
        log.info("%s to %s; %.0f%% have a random second text.", written, settings.output, 100 * random_share)
    else:
        log.info("%s to %s.", written, settings.output)
    if totals.stored_share is not None:
        stored = (
            f"{round(totals.stored_share * counts['tokens']):,} of the tokens ({totals.stored_share:.1%}) are stored"
        )
        if settings.dupe_factor > 1:
            stored += " in each pass"
        if totals.stored_share < 1:
            stored += "; the rest were cut to fit pairs in --max_length"
        log.info("%s.", stored)
    _warn_of_faults(totals, unknown_share, settings)


def _warn_of_faults(totals: Totals, unknown_share: float, settings: DataSettings) -> None:
    counts = totals.counts
    if totals.stored_share is not None and totals.stored_share < _FEWEST_STORED:
        log.warning(
            "%.0f%% of the tokens are cut, because sentences are long for pairs of %d tokens. Raise --max_length, pass "
            "--split_sentences if lines hold several, or pass --nonext_sentence, which keeps every token.",
            100 * (1 - totals.stored_share),
            settings.max_length,
        )
    if settings.next_sentence and counts["one_sentence_documents"] > counts["documents"] / 2:
        log.warning(
            "Most documents are one sentence long, so they have no true next sentence. "
            "Keep a document's sentences together, with no blank line or in one cell, or pass --nonext_sentence."
        )
    if settings.next_sentence and (counts["documents"] == 1 or counts["huge_documents"] > counts["documents"] / 2):
        log.warning(
            "The corpus is one or a few huge documents, so random second texts are hardly random. "
            "Put a blank line between documents, or pass --nonext_sentence."
        )
    if unknown_share > _MOST_UNKNOWN:
        log.warning(
            "%.0f%% of the tokens are unknown to %s. Choose a --vocab for this language, or make one with `vocab`.",
            100 * unknown_share,
            settings.vocab,
        )
    if settings.eval_fraction and not counts["eval_examples"]:
        log.warning("There are too few documents to hold any out. For `pretrain` to evaluate, give it --eval_data.")
