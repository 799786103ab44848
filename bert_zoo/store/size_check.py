"""Refuses a config that is far larger than its weights, before memory is spent on building it."""

from collections.abc import Sequence
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.settings.encoder import EncoderConfig

# A config may claim this many weights, beyond four for each byte of its files, and still get as far as loading.
_TOLERATED_EXCESS = 50_000_000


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
