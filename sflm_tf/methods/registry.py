"""Every few-shot method, by its value of `--method`."""

from sflm_tf.methods.base import Method
from sflm_tf.methods.combined import Combined
from sflm_tf.methods.cotraining import CoTraining
from sflm_tf.methods.cross_encoder import CrossEncoder
from sflm_tf.methods.embedding import Embedding
from sflm_tf.methods.finetuning import FineTuning
from sflm_tf.methods.pet import Pet, PetFull
from sflm_tf.methods.prompt import LmBff, Sflm
from sflm_tf.settings import TrainSettings


class _Undecided(Sflm):
    """Stands for `auto` while the rows are read. They may then have a pool, but need not."""

    name = "auto"
    needs_pool = False


METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        _Undecided(),
        Sflm(),
        LmBff(),
        Embedding(),
        CoTraining(),
        Combined(),
        CrossEncoder(),
        Pet(),
        PetFull(),
        FineTuning(),
    )
}


def of(settings: TrainSettings) -> Method:
    return METHODS[settings.method]
