"""The study of ways to label a pool reaches into `combined`, so it can break whenever that changes."""

import numpy as np
import pytest

from bert_zoo.settings import defaults
from tests import helpers
from tools.studies.two_files.cases import Row, draw
from tools.studies.two_files.pool_ways import Ways


@pytest.mark.slow
def test_its_ways_label_each_row_of_the_pool(pretrained, classifier, monkeypatch):
    tiny = defaults.ENGLISH._replace(prompt=str(pretrained), sentences=(str(classifier),))
    monkeypatch.setattr(defaults, "models_for", lambda _: tiny)
    topics = {"fig": helpers.TOPICS["fruit"], "cat": helpers.TOPICS["动物"]}
    rows = [Row(f"the {one} {other} .", name) for name, words in topics.items() for one in words for other in words]
    case = draw(rows, [], seed=0, shots=8)
    ways = Ways(case._replace(spare=case.pool[:4]))
    label_of = {row.text: row.label for row in rows}
    true = [label_of[row.texts[0]] for row in ways.pool]

    def accuracy(way):
        return np.mean(np.array(ways.data.labels)[way()] == true)

    assert accuracy(ways.head) == accuracy(ways.tried_head) == 1  # that encoder has learned these topics
    # The prompt knows no language, so it can spoil these.
    for way in (ways.prompt, ways.joint, ways.tried_joint, ways.large_pool):
        assert way().shape == (len(case.pool),)
