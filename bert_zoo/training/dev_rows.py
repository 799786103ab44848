"""Which rows a run on a user's files is scored on, and whether they are enough to choose anything."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from bert_zoo.console import log
from bert_zoo.inputs import dev_split, duplicates
from bert_zoo.tokenization.tokenizer import Tokenizer

# A run has this in its identity if its dev rows and its default length follow today's rules. One that has not must
# resume on the rows, and at the length, that it began with.
FOLLOWS_TOKENS = "follows_tokens"

_USUAL_FRACTION = 0.1
_FEWEST_ROWS_TO_SPLIT = 50
_MOST_DEV_ROWS = 5000


def follows_tokens(earlier_identity: Mapping[str, Any] | None) -> bool:
    """Whether a run follows today's rules. `earlier_identity` is that of the run which it resumes, if any."""
    return earlier_identity is None or bool(earlier_identity.get(FOLLOWS_TOKENS))


@dataclasses.dataclass(frozen=True)
class DevRules:
    """How one run gets its dev rows.

    Attributes:
        tokenizer: Tells which texts are duplicates. None if the rows are for several models.
        follows_tokens: See `FOLLOWS_TOKENS`. Without it, only equal texts are duplicates, and any dev rows count.
    """

    tokenizer: Tokenizer | None
    follows_tokens: bool = True

    @property
    def _keys_of(self) -> duplicates.KeysOf:
        if not self.follows_tokens:
            return duplicates.by_spelling
        return functools.partial(duplicates.by_tokens, self.tokenizer) if self.tokenizer else duplicates.by_words

    def unseen(self, dev: Any, train: Any) -> Any:
        """The rows of `--dev` that the model will not be trained on, or None if there are none."""
        return dev_split.unseen(dev, train, self._keys_of) if dev and self.follows_tokens else dev

    def hold_out(self, data: Any, fraction: float | None, seed: int) -> tuple[Any, Any]:
        """The rows to train on, and the dev rows that `--dev_fraction` takes from them, or None."""
        if fraction == 0:
            return data, None
        row_count = len(data.examples)
        usual_fraction = min(_USUAL_FRACTION, _MOST_DEV_ROWS / row_count) if row_count >= _FEWEST_ROWS_TO_SPLIT else 0
        train, dev = dev_split.hold_out(data, fraction or usual_fraction, seed, self._keys_of)
        is_lopsided = dev and fraction is None and self.follows_tokens and not dev_split.stands_for(dev, train)
        if dev is None or is_lopsided:
            log.info("%s has too few rows to hold any out as dev, so the last step is kept.", data.path)
            return data, None
        log.info("Holding out %d of the %d rows as dev; --dev_fraction=0 trains on all.", len(dev.examples), row_count)
        return train, dev

    def can_choose(self, dev: Any) -> bool:
        """Whether there are dev rows, and enough to pick a step and to fit a temperature. It logs why not."""
        if dev is None:
            return False
        if len(dev.examples) >= dev_split.FEWEST_ROWS_TO_CHOOSE or not self.follows_tokens:
            return True
        log.info(
            "The %d dev rows give only a rough score. It takes %d to pick a step or to fit a temperature.",
            len(dev.examples),
            dev_split.FEWEST_ROWS_TO_CHOOSE,
        )
        return False
