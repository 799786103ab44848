"""The flags of Google's four scripts, with their defaults."""

from dataclasses import dataclass

from bert_zoo.settings import limits
from bert_zoo.settings.commands import Precision, Strategy
from bert_zoo.settings.commands.shared import ENCODING, PRECISION, ModelName, PathName
from bert_zoo.settings.schema import REQUIRED, setting

_LOWER = "Lower-case the text and strip its accents."
_LENGTH = "The most tokens in an example."
_TPU = "With --use_tpu: "


@dataclass(frozen=True, kw_only=True)
class CreatePretrainingData:
    input_file: PathName = setting(
        REQUIRED, "Comma-separated globs: one sentence a line, a blank line between documents."
    )
    output_file: PathName = setting(REQUIRED, "Comma-separated TFRecord files to write.")
    vocab_file: PathName = setting(REQUIRED, "A vocab.txt.")
    do_lower_case: bool = setting(True, _LOWER)
    do_whole_word_mask: bool = setting(False, "Mask a word's ## pieces together.")
    max_seq_length: int = setting(128, _LENGTH, least=5, most=limits.MAX_LENGTH)
    max_predictions_per_seq: int = setting(20, "The most masked tokens in an example.", least=1, most=limits.MAX_LENGTH)
    random_seed: int = setting(12345, "Fixes the pairs, the masks and the order.", least=-(2**64), most=2**64)
    dupe_factor: int = setting(10, "How many times each document is cut and masked.", **limits.DUPE_FACTOR)
    masked_lm_prob: float = setting(0.15, "The share of tokens to predict.", least=0, below=1)
    short_seq_prob: float = setting(0.1, "The share of documents to cut into shorter examples.", least=0, most=1)
    encoding: str | None = setting(None, ENCODING)


@dataclass(frozen=True, kw_only=True)
class Run:
    """What the three scripts that run a model have in common."""

    bert_config_file: PathName = setting(REQUIRED, "A bert_config.json.")
    init_checkpoint: ModelName | None = setting(None, "Weights to start from: a checkpoint, or any other model.")
    max_seq_length: int = setting(128, _LENGTH, least=3, most=limits.MAX_LENGTH)
    use_tpu: bool = setting(False, "Run on a TPU.")
    master: str | None = setting(None, f"{_TPU}its address.")
    num_tpu_cores: int = setting(
        8, "Accepted for Google's command lines; a TPU tells its own size.", least=0, most=1_000_000
    )


@dataclass(frozen=True, kw_only=True)
class Training(Run):
    """What the two scripts that train have in common."""

    output_dir: PathName = setting(REQUIRED, "The folder for checkpoints and results. A checkpoint there is resumed.")
    do_train: bool = setting(False, "Train the model.")
    do_eval: bool = setting(False, "Evaluate the model, and write eval_results.txt.")
    train_batch_size: int = setting(32, "Examples in a step, over all devices together.", **limits.BATCH_SIZE)
    eval_batch_size: int = setting(8, "Examples in a step of evaluation.", **limits.BATCH_SIZE)
    learning_rate: float = setting(5e-5, "The peak learning rate.", **limits.LEARNING_RATE)
    save_checkpoints_steps: int = setting(1000, "Steps between checkpoints.", **limits.INTERVAL)
    iterations_per_loop: int = setting(1000, f"{_TPU}the steps in one call into TensorFlow.", **limits.INTERVAL)
    tpu_name: str | None = setting(None, f"{_TPU}its name.")
    tpu_zone: str | None = setting(None, f"{_TPU}its zone.")
    gcp_project: str | None = setting(None, f"{_TPU}its project.")
    seed: int = setting(0, "Fixes the initial weights, the order of the data and dropout.", **limits.SEED)
    log_steps: int = setting(50, "Steps between lines of metrics.jsonl.", **limits.INTERVAL)
    strategy: Strategy = setting("auto", "As for `pretrain`.")
    precision: Precision = setting("auto", PRECISION)


@dataclass(frozen=True, kw_only=True)
class RunPretraining(Training):
    input_file: PathName = setting(REQUIRED, "Comma-separated globs of create_pretraining_data's records.")
    max_predictions_per_seq: int = setting(
        20, "The value that the records were made with.", least=1, most=limits.MAX_LENGTH
    )
    num_train_steps: int = setting(
        100_000, "Steps in all, counting those of a run that is resumed.", least=1, most=limits.MAX_STEPS
    )
    num_warmup_steps: int = setting(10_000, "Steps over which the learning rate rises.", least=0, most=limits.MAX_STEPS)
    max_eval_steps: int = setting(100, "Batches of --input_file to evaluate on.", **limits.INTERVAL)
    vocab_file: PathName | None = setting(None, "The records' vocab.txt. Default: the one beside the config, if any.")


@dataclass(frozen=True, kw_only=True)
class RunClassifier(Training):
    data_dir: PathName = setting(REQUIRED, "The folder that holds the task's files.")
    task_name: str = setting(REQUIRED, "cola, mnli, mrpc or xnli; or any GLUE or CLUE task of classes.")
    vocab_file: PathName = setting(REQUIRED, "A vocab.txt.")
    do_lower_case: bool = setting(True, _LOWER)
    do_predict: bool = setting(False, "Answer the test rows, and write test_results.tsv.")
    predict_batch_size: int = setting(8, "Examples in a step of prediction.", **limits.BATCH_SIZE)
    num_train_epochs: float = setting(3.0, "Passes over the training rows.", **limits.EPOCHS)
    warmup_proportion: float = setting(
        0.1, "The share of the steps over which the learning rate rises.", least=0, most=1000
    )


@dataclass(frozen=True, kw_only=True)
class ExtractFeatures(Run):
    input_file: PathName = setting(REQUIRED, "One text a line, or two with ` ||| ` between them.")
    output_file: PathName = setting(REQUIRED, "The JSON Lines file to write.")
    vocab_file: PathName = setting(REQUIRED, "A vocab.txt.")
    init_checkpoint: ModelName = setting(REQUIRED, "A checkpoint, or any other model.")
    layers: tuple[int, ...] = setting(
        (),
        "The blocks whose outputs to write, counted from 0, or back from -1. Default: the last four.",
        least=-10_000,
        most=10_000,
        longest=limits.MAX_LIST,
    )
    do_lower_case: bool = setting(True, _LOWER)
    batch_size: int = setting(32, "Lines in one call of the model.", **limits.BATCH_SIZE)
    use_one_hot_embeddings: bool = setting(False, "Accepted for Google's command lines; it changes no result.")
    encoding: str | None = setting(None, ENCODING)
