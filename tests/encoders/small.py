"""Small encoders and batches for the tests of this folder."""

import numpy as np

import bert_zoo
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.settings import encoder as encoder_settings
from tests import helpers

SIZE = helpers.TINY | {"vocab_size": 40, "num_hidden_layers": 3}
ENCODERS = [*bert_zoo.list()["encoders"], *encoder_settings.UNLISTED_VARIANTS]
ALIKE = ("bort", "dense", "ngram", "origin", "rnn")  # they have no op that the others lack
LENGTHS = [13, 1, 7, 4]


def config(name, **changes):
    if name in encoder_settings.UNLISTED_VARIANTS:
        return encoder_settings.parse({"variant": name} | SIZE | changes, name)
    return encoder_settings.resolve(name, SIZE | changes)


def backbone(name, **changes):
    """A backbone with large random weights and no dropout."""
    return helpers.randomize(Backbone(config(name, **helpers.NO_DROPOUT | changes)))


def batch(lengths=LENGTHS, width=13, filler=0):
    """Random ids, which are the same at every `width`. `filler` is the id under the padding."""
    rng = np.random.default_rng(0)
    mask = np.arange(width) < np.array(lengths)[:, None]
    ids = rng.integers(0, 40, (len(lengths), 128), np.int32)[:, :width]
    segments = rng.integers(0, 2, (len(lengths), 128), np.int32)[:, :width]
    return {"token_ids": np.where(mask, ids, filler), "segment_ids": segments, "padding_mask": mask}


def assert_close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
