"""Which rows a run on a user's files is scored on, and whether they are enough to choose anything."""

import dataclasses
import functools
from typing import Any

from bert_zoo.console import log
from bert_zoo.inputs import dev_split, duplicates
from bert_zoo.settings.defaults import DevRules
from bert_zoo.tokenization.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class DevSplitter:
    """Gives one run its dev rows.

    Attributes:
        tokenizer: Tells which texts are duplicates. None if the rows are for several models.
        rules: The run's `dev_rules`.
    """

    tokenizer: Tokenizer | None
    rules: DevRules

    @property
    def _goes_by_tokens(self) -> bool:
        return self.rules.duplicates == "tokens"

    @property
    def keys_of(self) -> duplicates.KeysOf:
        if not self._goes_by_tokens:
            return duplicates.by_spelling
        return functools.partial(duplicates.by_tokens, self.tokenizer) if self.tokenizer else duplicates.by_words

    def unseen(self, dev: Any, train: Any) -> Any:
        """The rows of `--dev` that the model will not be trained on, or None if there are none."""
        return dev_split.unseen(dev, train, self.keys_of) if dev and self._goes_by_tokens else dev

    def hold_out(self, data: Any, fraction: float | None, seed: int) -> tuple[Any, Any]:
        """The rows to train on, and the dev rows that `--dev_fraction` takes from them, or None."""
        if fraction == 0:
            return data, None
        row_count = len(data.examples)
        train, dev = dev_split.hold_out(data, fraction or self.rules.fraction_of(row_count), seed, self.keys_of)
        is_lopsided = dev and fraction is None and self._goes_by_tokens and not dev_split.stands_for(dev, train)
        if dev is None or is_lopsided:
            log.info("%s has too few rows to hold any out as dev.", data.path)
            return data, None
        log.info("Holding out %d of the %d rows as dev; --dev_fraction=0 trains on all.", len(dev.examples), row_count)
        return train, dev

    def can_choose(self, dev: Any) -> bool:
        """Whether there are dev rows, and enough to pick a step and to fit a temperature. It logs why not."""
        if dev is None:
            return False
        if len(dev.examples) >= self.rules.fewest_to_choose:
            return True
        log.info(
            "The %d dev rows give only a rough score. It takes %d to pick a step.",
            len(dev.examples),
            self.rules.fewest_to_choose,
        )
        return False
