"""`sflm suggest`: a sheet of the rows of a pool that are most worth labelling."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import output_formats
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.predictor import BATCH_SIZE
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from bert_zoo.models.classifier import Classifier
from bert_zoo.runs import output_file
from sflm_tf import defaults, reading
from sflm_tf.data import Data
from sflm_tf.labelling import coverage, sheets
from sflm_tf.linear_head import vectors
from sflm_tf.methods.embedding import Embedding
from sflm_tf.settings import SuggestSettings

_RANDOM_SHARE = 0.1  # of a sheet. Only rows that were not chosen for being hard can tell a model's accuracy.


def run(settings: SuggestSettings) -> Path:
    output_formats.named_by(settings.output)
    inputs = [settings.unlabeled, *sheets.sources(settings.train)]
    output_file.claim(settings.output, settings.overwrite, inputs, [settings.model])
    model = LoadedModel(settings.model)
    output = output_file.claim(settings.output, settings.overwrite, inputs, model.stored.weight_files)
    kind, formatter = model.predictor.kind, model.predictor.formatter
    if not kind.has_confidence:
        raise UserError(f"{settings.model}: suggest needs a model that gives each row one class, not {kind.gives}.")

    labels = model.card.labels
    train = sheets.read(settings.train, settings, labels).train if settings.train else None
    if train and train.texts != formatter.texts:
        raise UserError(f"{train.path}: its rows have {train.texts} text(s), but the model takes {formatter.texts}.")
    texts = reading.read_pool(
        settings.unlabeled, settings, formatter.texts, model.card.columns, Embedding.most_pool_rows
    )
    data = Data(labels=labels, train=train, pool=texts)
    # This is the very sample of `train`, so its vectors are cached.
    pool = data.pool_sample(defaults.affordable(defaults.MOST_EMBEDDED_ROWS, model.card.settings.get("row_cost")))
    known = data.labelled_rows
    new_rows = _new_rows(model, pool, known)
    count = _count(settings, len(labels), len(new_rows))

    pool_vectors, known_vectors, logits = _vectors_and_logits(model, pool, known)
    random = np.random.default_rng([settings.seed, len(known)])
    drawn, useful = choose(pool_vectors[new_rows], logits[new_rows], known_vectors, count, random)
    suggestions = [
        sheets.Suggestion(pool[row].texts, labels[logits[row].argmax()], is_random)
        for row, is_random in _mixed(new_rows[drawn], new_rows[useful])
    ]
    sheets.write(output, suggestions)
    log.info("Fill in as much of the column 'label' as you like, from the top, and give the sheet to --train.")
    return output


def choose(
    pool: np.ndarray, logits: np.ndarray, labelled: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the rows that are drawn at random, and of those that are chosen as useful, `count` in all.

    Args:
        pool: The vectors of the rows that have no label, [U, D].
        logits: What the model makes of them, [U, C].
        labelled: The vectors of the rows that have one, [rows, D].
        count: At most U.
        random: Makes the draw.
    """
    drawn = random.choice(len(pool), round(_RANDOM_SHARE * count), replace=False)
    rest = np.setdiff1d(np.arange(len(pool)), drawn)
    covering = np.concatenate([labelled, pool[drawn]])
    return drawn, rest[coverage.choose(pool[rest], coverage.doubts(logits)[rest], covering, count - len(drawn))]


def _mixed(drawn: np.ndarray, useful: np.ndarray) -> list[tuple[int, bool]]:
    """Each row, and whether it is random. Those are spread evenly, so a sheet that is half filled has half of them."""
    places = [(place / len(useful), int(row), False) for place, row in enumerate(useful)]
    places += [((place + 0.5) / len(drawn), int(row), True) for place, row in enumerate(drawn)]
    return [(row, is_random) for _, row, is_random in sorted(places)]


def _new_rows(model: LoadedModel, pool: Sequence[Example], known: Sequence[Example]) -> np.ndarray:
    """The numbers of the pool's rows that repeat neither a labelled row nor an earlier row of the pool."""
    groups = duplicates.token_groups(model.card.tokenizer, [*known, *pool])
    _, first_rows = np.unique(groups, return_index=True)
    return first_rows[first_rows >= len(known)] - len(known)


def _count(settings: SuggestSettings, class_count: int, available: int) -> int:
    if not available:
        raise UserError(f"{settings.unlabeled}: every row that was sampled has been labelled already.")
    count = settings.count or defaults.suggestions(class_count)
    if count > available:
        log.info("Only %s different rows are left to label.", f"{available:,}")
    return min(count, available)


def _vectors_and_logits(
    model: LoadedModel, pool: Sequence[Example], known: Sequence[Example]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vectors of the pool [U, D] and of the labelled rows [rows, D], and the pool's logits [U, C]."""
    predictor = model.predictor
    head, formatter = predictor.model, predictor.formatter
    if isinstance(head, Classifier) and not formatter.window:  # its logits follow from the vectors, which are cached
        encoder = vectors.Encoder(model.backbone, formatter)
        pool_vectors = encoder.of_pool(pool)
        return pool_vectors, encoder(known), np.asarray(head.head(model.backbone.pool(pool_vectors)), np.float32)
    rows = [*pool, *known]
    if model.card.prompt:
        states = vectors.standardised(vectors.MaskEncoder(model.backbone, formatter)(rows))
    else:
        states = np.array(list(model.embedder().embed(rows, formatter.texts, BATCH_SIZE, None)))
    return states[: len(pool)], states[len(pool) :], predictor.outputs(pool, "The pool")["logits"]
