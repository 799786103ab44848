"""Turns the device settings into a `tf.distribute` strategy and a precision policy."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator

import keras
import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.settings.commands import Precision, TrainingSettings

_POLICIES = {"auto": "float32", "float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}
_EXAMPLE_CONFIG = '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'


def create(settings: TrainingSettings, one_process: str | None = None) -> tf.distribute.Strategy:
    """The strategy that the settings ask for. Call this first, as TensorFlow fixes its devices when it starts.

    Args:
        settings: A training command's settings.
        one_process: The command's name for a message, if it cannot be spread over workers.
    """
    kind = settings.strategy
    has_tf_config = os.environ.get("TF_CONFIG", "") not in ("", "{}")
    if kind == "auto" and has_tf_config and _count_workers() > 1:
        kind = "multi_worker"
    if kind == "multi_worker" and one_process:
        raise UserError(f"{one_process} runs in one process, not on TF_CONFIG's workers.")
    _check_flags(kind, settings)

    if kind == "tpu":
        name = settings.tpu or os.environ.get("TPU_NAME") or "local"
        return _tpu(name, settings.tpu_zone, settings.gcp_project)
    if kind == "multi_worker":
        return _multi_worker(_count_workers())
    gpus = len(tf.config.get_visible_devices("GPU"))
    default_devices = {"one_device": 1, "auto": gpus or 1, "mirrored": gpus or 2}
    return _on_this_machine(settings.devices or default_devices[kind], has_gpus=gpus > 0)


def _check_flags(kind: str, settings: TrainingSettings) -> None:
    if kind != "tpu" and (settings.tpu or settings.tpu_zone or settings.gcp_project):
        raise UserError("A TPU is named, so pass --strategy=tpu.")
    if kind == "tpu" and settings.precision == "float16":
        raise UserError("A TPU has no float16; use --precision=bfloat16.")
    if kind in ("tpu", "multi_worker") and settings.devices:
        raise UserError(f"--strategy={kind} uses all devices, so it takes no --devices.")
    if kind == "one_device" and settings.devices not in (None, 1):
        raise UserError("--devices contradicts --strategy=one_device.")


def _on_this_machine(count: int, has_gpus: bool) -> tf.distribute.Strategy:
    """Mirrors over `count` GPUs or, on a machine with none, over that many logical parts of the CPU."""
    if count == 1:
        return tf.distribute.get_strategy()
    if not has_gpus:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started already; the check below reports what it has
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    device_type = "GPU" if has_gpus else "CPU"
    devices = tf.config.list_logical_devices(device_type)[:count]
    if len(devices) < count:
        hint = "" if has_gpus else " A CPU can be split only before the process first uses TensorFlow."
        raise UserError(f"Cannot mirror over {count} {device_type}s, as TensorFlow has {len(devices)}.{hint}")
    log.info("Mirroring over %d %ss.", count, device_type)
    cross_device_ops = None if has_gpus else tf.distribute.ReductionToOneDevice()
    return tf.distribute.MirroredStrategy(devices, cross_device_ops)


def _count_workers() -> int:
    """The number of workers in TF_CONFIG, which must be well formed."""
    with contextlib.suppress(KeyError, IndexError, TypeError, ValueError):
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        this_address = cluster[task["type"]][task["index"]]
        if set(cluster) <= {"chief", "worker"} and ":" in this_address:
            return sum(len(addresses) for addresses in cluster.values())
    raise UserError(f"TF_CONFIG must list the workers and say which this one is, like {_EXAMPLE_CONFIG}.")


@functools.cache  # a process can join its cluster only once
def _multi_worker(count: int) -> tf.distribute.Strategy:
    log.info("Waiting for all %d workers of TF_CONFIG.", count)
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (RuntimeError, tf.errors.OpError) as error:
        raise UserError(
            f"Could not join the workers of TF_CONFIG ({_first_line(error)}). Each needs a free port, "
            "and must join before its process first uses TensorFlow."
        ) from None


@functools.cache  # setting a TPU up again would clear its memory
def _tpu(name: str, zone: str | None, project: str | None) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name, zone, project)
        # A pod's workers lack tensorflow-text, so whatever is not placed on them must run here.
        tf.config.experimental_connect_to_cluster(resolver, make_master_device_default=False)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        strategy = tf.distribute.TPUStrategy(resolver)
    except (RuntimeError, ValueError, OSError, ImportError, tf.errors.OpError) as error:
        raise UserError(
            f"--strategy=tpu: could not use the TPU '{name}' ({_first_line(error)}). "
            "It needs the package tensorflow-tpu; docs/scaling.md has the steps."
        ) from None
    log.info("Training on %d TPU cores.", strategy.num_replicas_in_sync)
    return strategy


def on_first_host(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[None]:
    """What is traced and called in this block runs beside the strategy's first device, which may be on another host."""
    host = tf.DeviceSpec.from_string(strategy.extended.worker_devices[0])
    return tf.device(host.replace(device_type="CPU", device_index=0).to_string())


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


@contextlib.contextmanager
def precision(name: Precision) -> Iterator[None]:
    """Layers made in this block compute at that precision. Weights are always float32."""
    earlier = keras.config.dtype_policy()
    keras.config.set_dtype_policy(_POLICIES[name])
    try:
        yield
    finally:
        keras.config.set_dtype_policy(earlier)
