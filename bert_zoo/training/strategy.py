"""Device settings to a `tf.distribute` strategy and a precision policy."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings import Precision, TrainingSettings

_POLICIES = {"auto": "float32", "float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


def create(settings: TrainingSettings) -> tf.distribute.Strategy:
    """Call this before any other use of TensorFlow, which fixes its devices when it starts."""
    if settings.strategy in ("multi_worker", "tpu"):
        raise UserError(f"--strategy={settings.strategy} is not supported by this release; use mirrored.")
    if settings.precision == "float16":
        raise UserError("--precision=float16 is not supported for training by this release; use bfloat16.")
    gpus = len(tf.config.get_visible_devices("GPU"))
    if settings.strategy == "one_device" and settings.devices not in (None, 1):
        raise UserError(f"--devices={settings.devices} contradicts --strategy=one_device.")
    count = settings.devices or {"one_device": 1, "auto": gpus or 1, "mirrored": gpus or 2}[settings.strategy]
    if settings.batch_size % count:
        raise UserError(f"--batch_size={settings.batch_size} is global, so it must be a multiple of {count} devices.")
    if count == 1:
        return tf.distribute.get_strategy()
    if not gpus:
        with contextlib.suppress(RuntimeError):  # already started; the check below reports what it has
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    kind = "GPU" if gpus else "CPU"
    devices = tf.config.list_logical_devices(kind)[:count]
    if len(devices) < count:
        hint = "" if gpus else " A CPU can be split only before the process first uses TensorFlow."
        raise UserError(f"Cannot mirror over {count} {kind}s, as TensorFlow has {len(devices)}.{hint}")
    log.info("Mirroring over %d %ss.", count, kind)
    return tf.distribute.MirroredStrategy(devices, None if gpus else tf.distribute.ReductionToOneDevice())


@contextlib.contextmanager
def precision(name: Precision) -> Iterator[None]:
    """Layers made in this block compute at that precision. Weights are always float32."""
    earlier = keras.config.dtype_policy()
    keras.config.set_dtype_policy(_POLICIES[name])
    try:
        yield
    finally:
        keras.config.set_dtype_policy(earlier)


def distribute(strategy: tf.distribute.Strategy, batches: tf.data.Dataset) -> Any:
    """Gives each replica an equal, contiguous share of every tensor in a global batch."""
    replicas = strategy.num_replicas_in_sync

    def shares(batch: Any) -> tf.data.Dataset:
        def share(replica: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
            size = tf.shape(values, tf.int64)[0] // replicas
            return values[replica * size : (replica + 1) * size]

        return tf.data.Dataset.range(replicas).map(
            lambda replica: tf.nest.map_structure(lambda values: share(replica, values), batch)
        )

    if replicas == 1:
        return batches.prefetch(2)
    return strategy.distribute_datasets_from_function(lambda _: batches.flat_map(shares).prefetch(2 * replicas))
