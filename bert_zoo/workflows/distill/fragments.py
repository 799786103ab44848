"""Augments the texts with runs of their own words, as in the n-gram sampling of Tang et al. (2019).

A very small student knows little of language, and a whole text does not show it which words led to the answer. The
teacher's answers for parts of the text do.
"""

import random
from collections.abc import Sequence

from bert_zoo.inference import explanation
from bert_zoo.inputs.examples import Example


def of(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """Up to `count` fragments of each example. None is repeated, and none is one of the `examples`."""
    generator = random.Random(seed)
    drawn = {}
    for _ in range(count):
        for example in examples:
            if words := explanation.words_of(example):
                fragment = _draw(example, words, generator)
                drawn[fragment.texts] = fragment
    whole = {example.texts for example in examples}
    return [fragment for texts, fragment in drawn.items() if texts not in whole]


def _draw(example: Example, words: Sequence[explanation.Word], generator: random.Random) -> Example:
    """The example with one of its texts cut to a run of its `words`. The other text of a pair stays whole.

    The run's length is log-uniform. So most runs are short, as most phrases are, and cost the teacher little.
    """
    index = generator.choice(words).text_index
    own_words = [word for word in words if word.text_index == index]
    length = round(len(own_words) ** generator.random())
    first = generator.randrange(len(own_words) - length + 1)
    texts = list(example.texts)
    texts[index] = texts[index][own_words[first].start : own_words[first + length - 1].end]
    return Example(tuple(texts), line=example.line)
