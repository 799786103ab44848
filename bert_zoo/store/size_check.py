"""Checks a config's sizes against its weights and its vocabulary, before memory is spent on building it."""

from collections.abc import Sequence
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings.encoder import EncoderConfig

# A config may claim this many weights, beyond four for each byte of its files, and still get as far as loading.
_TOLERATED_EXCESS = 50_000_000
# A published table of words is often rounded up to a multiple of one of these, or has a few more rows spare.
_USUAL_MULTIPLES = (8, 16, 32, 64, 128)
_USUAL_SPARE_SHARE = 0.005


def check(encoder: EncoderConfig, config_source: str, weight_files: Sequence[Path], has_positions: bool = True) -> None:
    """A smaller mismatch is left to loading, which names the tensor.

    Args:
        encoder: The config.
        config_source: Names its file in the message.
        weight_files: The files that hold the weights.
        has_positions: Whether the encoder has a table of positions.
    """
    table_rows = encoder.vocab_size + (encoder.max_position_embeddings if has_positions else 0)
    per_block = encoder.hidden_size * (encoder.hidden_size + encoder.intermediate_size)
    claimed = table_rows * encoder.embedding_width + per_block * encoder.num_hidden_layers
    stored_bytes = sum(path.stat().st_size for path in weight_files)
    if claimed > 4 * stored_bytes + _TOLERATED_EXCESS:
        raise UserError(
            f"{config_source}: its sizes make over {claimed:,} weights, but the weights' file has only "
            f"{stored_bytes:,} bytes. Restore the config and the weights that belong together."
        )


def check_vocabulary(encoder: EncoderConfig, token_count: int, source: str) -> None:
    """Warns if a foreign vocabulary is shorter than its table of words by more than padding explains.

    It is not refused, since some sound checkpoints were trained with a table that is far too long.
    """
    spare_rows = encoder.vocab_size - token_count
    is_rounded_up = any(encoder.vocab_size % multiple == 0 and spare_rows < multiple for multiple in _USUAL_MULTIPLES)
    if spare_rows > _USUAL_SPARE_SHARE * encoder.vocab_size and not is_rounded_up:
        log.warning(
            "%s: its vocabulary has %s tokens for a vocab_size of %s. If the file lost lines or is another model's, "
            "words get the wrong vectors. Check that its tokenizer and its weights belong together.",
            source,
            f"{token_count:,}",
            f"{encoder.vocab_size:,}",
        )
