"""Tells the user what a run computes on."""

import os
import shutil

import tensorflow as tf

from bert_zoo.console import log

_HIDES_ALL_GPUS = ("", "-1")  # as values of CUDA_VISIBLE_DEVICES


def report(strategy: tf.distribute.Strategy, compute_dtype: str, is_compiled: bool) -> None:
    """Logs a run's devices and precision, and warns if it leaves a GPU idle for want of CUDA's libraries."""
    count, device_type = strategy.num_replicas_in_sync, _device_type(strategy)
    devices = f"one {device_type}" if count == 1 else f"{count} {device_type}s"
    log.info("Computing on %s in %s%s.", devices, compute_dtype, ", compiled by XLA" if is_compiled else "")
    if device_type == "CPU" and _misses_a_gpu():
        log.warning(
            "This machine has an NVIDIA driver, but TensorFlow finds no GPU, so the run uses the CPU. "
            "To install CUDA's libraries, type: pip install 'tensorflow[and-cuda]==%s'",
            tf.__version__,
        )


def _device_type(strategy: tf.distribute.Strategy) -> str:
    if strategy is tf.distribute.get_strategy():  # it names no device, and TensorFlow then prefers a GPU
        return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    return tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type


def _misses_a_gpu() -> bool:
    is_hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDES_ALL_GPUS
    has_driver = shutil.which("nvidia-smi") is not None
    return has_driver and not is_hidden_on_purpose and not tf.config.list_physical_devices("GPU")
