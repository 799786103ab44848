"""Google's run_pretraining.py: trains and evaluates on records that are masked already."""

from pathlib import Path

from bert_zoo.console import log
from bert_zoo.corpus import google_records
from bert_zoo.corpus.batches import Stream
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.settings.google import RunPretraining
from bert_zoo.store.foreign import tf1
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training import pretraining_scores
from bert_zoo.workflows import pretrain
from bert_zoo.workflows.google import inputs
from bert_zoo.workflows.google.estimator import Estimator


def run(flags: RunPretraining) -> dict[str, float] | None:
    if not (flags.do_train or flags.do_eval):
        raise UserError("Pass --do_train, --do_eval or both.")
    estimator = Estimator(flags)
    paths = google_records.find_files(flags.input_file)
    vocab_file = _vocabulary_file(flags)
    estimator.inputs += [*paths, vocab_file]
    tokenizer = WordPiece.read(vocab_file, None) if vocab_file else _stand_in_vocabulary(flags)
    start = inputs.start(flags, tokenizer)
    vocab_source = str(vocab_file or flags.bert_config_file)
    records = google_records.open_files(paths, tokenizer, vocab_source, size_only=vocab_file is None)
    for flag, actual in (("max_seq_length", records.max_length), ("max_predictions_per_seq", records.predictions)):
        if getattr(flags, flag) != actual:
            raise UserError(f"--{flag} is {getattr(flags, flag)}, but {flags.input_file} was made with {actual}.")

    model = estimator.load(start, Pretrainer, "masked_lm", flags.num_train_steps, flags.num_warmup_steps)
    if flags.do_train:
        pretrain.check_batch(estimator.settings, estimator.strategy)
        stream = Stream([records], flags.train_batch_size, mask_rate=0, seed=flags.seed, shuffle=True)
        plan = pretrain.plan(stream, records, flags.num_train_steps, mask_rate=0)
        estimator.train(start.card, plan, has_vocabulary=vocab_file is not None)
    if not flags.do_eval:
        return None
    in_order = Stream([records], flags.eval_batch_size, mask_rate=0, seed=0, shuffle=False)
    batches = in_order(first_step=0).take(flags.max_eval_steps)
    evaluate = pretraining_scores.evaluator(model.test_step, batches, by_batch=True)
    return estimator.write_results(evaluate())


def _vocabulary_file(flags: RunPretraining) -> Path | None:
    """`--vocab_file`, or else the vocab.txt beside the config. Google's script takes none, so there may be none."""
    if flags.vocab_file:
        return files.existing_file(flags.vocab_file)
    beside_config = files.existing_file(flags.bert_config_file).with_name("vocab.txt")
    return beside_config if beside_config.is_file() else None


def _stand_in_vocabulary(flags: RunPretraining) -> WordPiece:
    """Numbered tokens of the config's size, which is all that masked records need."""
    log.info("With no --vocab_file, other commands need a vocab.txt copied into %s.", flags.output_dir)
    size = tf1.read_config(files.existing_file(flags.bert_config_file)).vocab_size
    special = list(WordPiece.SPECIAL.values())
    numbered = [str(number) for number in range(len(special), size)]
    return WordPiece(special + numbered, flags.bert_config_file, True)
