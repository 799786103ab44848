"""Says in plain words which parts of a model were loaded, which are new, and which were not needed."""

import re
from collections.abc import Collection, Iterable

from bert_zoo.errors import some

_HEAD_TITLES = {
    "masked_lm": "the masked-LM head",
    "next_sentence": "the next-sentence head",
    "classifier": "the classifier",
    "span": "the span head",
    "tagging": "the tagging head",
    "sentence": "the dense layers after pooling",
}
_BLOCK = re.compile(r"encoder/block_(\d+)/")


def describe(source: str, loaded: Collection[str], fresh: Collection[str], not_needed: Collection[str]) -> str:
    """One short line, from the names of the tensors in each group."""
    line = f"{source}: loaded {whole_parts(loaded)} ({len(loaded)} tensors)."
    if fresh:
        line += f" Starting fresh: {parts(fresh, loaded)}."
    if not_needed:
        line += f" Not needed here: {parts(not_needed, loaded)}."
    return line


def whole_parts(names: Iterable[str]) -> str:
    """The encoder and the heads that these tensors belong to, such as "the encoder and the classifier"."""
    present = {name.partition("/")[0] for name in names}
    titles = {"encoder": "the encoder"} | _HEAD_TITLES
    return _listed(title for part, title in titles.items() if part in present)


def parts(names: Iterable[str], loaded: Iterable[str] = ()) -> str:
    """The parts of a model that these tensors make up, such as "blocks 2 to 11 and the classifier".

    A block that also has tensors among `loaded` is said to be there in part.
    """
    loaded_blocks = {_block_number(name) for name in loaded}
    whole_blocks: set[int] = set()
    partial_blocks: set[int] = set()
    others = []
    for name in names:
        number = _block_number(name)
        if number is None:
            others.append(_title(name))
        elif number in loaded_blocks:
            partial_blocks.add(number)
        else:
            whole_blocks.add(number)
    titles = []
    if partial_blocks:
        titles.append(f"parts of {_blocks(partial_blocks)}")
    if whole_blocks:
        titles.append(_blocks(whole_blocks))
    return _listed([*titles, *others])


def _block_number(name: str) -> int | None:
    match = _BLOCK.match(name)
    return int(match[1]) if match else None


def _title(name: str) -> str:
    """The part that a tensor outside the blocks belongs to."""
    first, *rest = re.split(r"[/.]", name)
    if first in _HEAD_TITLES:
        return _HEAD_TITLES[first]
    if not name.startswith("encoder/"):  # a foreign tensor that we have no name for
        return f"'{first[:40]}'"
    if rest[0] == "variant":
        return "the variant's own layers"
    if rest[0] == "embeddings":
        return f"the embeddings' {rest[1]}"
    return f"the {rest[0].replace('_', ' ')}"


def _blocks(numbers: Collection[int]) -> str:
    first, last = min(numbers), max(numbers)
    if first == last:
        return f"block {first}"
    if len(numbers) == last - first + 1:
        return f"blocks {first} to {last}"
    return f"blocks {some(sorted(numbers))}"


def _listed(titles: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(titles))
    if not 1 < len(distinct) <= 6:
        return some(distinct, 6) or "nothing"
    return f"{', '.join(distinct[:-1])} and {distinct[-1]}"
