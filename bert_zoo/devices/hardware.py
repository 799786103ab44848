"""Finds out what a run computes on, and tells the user."""

import os
import shutil
from pathlib import Path

import tensorflow as tf

from bert_zoo.console import log

_HIDES_ALL_GPUS = ("", "-1")  # as values of CUDA_VISIBLE_DEVICES
_FIRST_WITH_BFLOAT16 = (8, 0)  # NVIDIA's compute capability of the A100
_CPU_INFO = Path("/proc/cpuinfo")


def report(strategy: tf.distribute.Strategy, compute_dtype: str, is_compiled: bool) -> None:
    """Logs a run's devices and precision, and warns if it leaves a GPU idle for want of CUDA's libraries."""
    count, kind = strategy.num_replicas_in_sync, device_type(strategy)
    devices = f"one {kind}" if count == 1 else f"{count} {kind}s"
    log.info("Computing on %s in %s%s.", devices, compute_dtype, ", compiled by XLA" if is_compiled else "")
    if kind == "CPU" and _misses_a_gpu():
        log.warning(
            "This machine has an NVIDIA driver, but TensorFlow finds no GPU, so the run uses the CPU. "
            "To install CUDA's libraries, type: pip install 'tensorflow[and-cuda]==%s'",
            tf.__version__,
        )


def report_inexact_resume(strategy: tf.distribute.Strategy) -> None:
    """Tells a run that resumes on GPUs that it is not exact. Some of their kernels add up in no fixed order."""
    if device_type(strategy) == "GPU":
        log.info("No two runs on a GPU round alike, so this one will not match an unbroken run bit for bit.")


def device_type(strategy: tf.distribute.Strategy) -> str:
    """What the strategy's devices are: "CPU", "GPU" or "TPU"."""
    if strategy is tf.distribute.get_strategy():  # it names no device, and TensorFlow then prefers a GPU
        return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    return tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type


def has_bfloat16(strategy: tf.distribute.Strategy) -> bool:
    """Whether the strategy's devices are accelerators that all have instructions for bfloat16."""
    if device_type(strategy) != "GPU":
        return device_type(strategy) == "TPU"
    details = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.get_visible_devices("GPU")]
    return all(each.get("compute_capability", (0, 0)) >= _FIRST_WITH_BFLOAT16 for each in details)


def cpu_has_bfloat16() -> bool:
    """Whether this is Linux on a CPU with instructions for bfloat16, and TensorFlow's oneDNN is there to use them."""
    is_onednn_off = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("0", "false")
    return not is_onednn_off and _CPU_INFO.is_file() and "avx512_bf16" in _CPU_INFO.read_text().split()


def _misses_a_gpu() -> bool:
    is_hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDES_ALL_GPUS
    has_driver = shutil.which("nvidia-smi") is not None
    return has_driver and not is_hidden_on_purpose and not tf.config.list_physical_devices("GPU")
