"""Where training runs."""

import keras
import tensorflow as tf

from nextcart.errors import SetupError


def start_training(seed: int, wanted: str = "auto") -> str:
    """Seed everything and name the device. TensorFlow places the work on a GPU whenever it sees one."""
    if wanted == "cpu" and tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    gpus = tf.config.get_visible_devices("GPU")
    if wanted == "gpu" and not gpus:
        raise SetupError("train.device is gpu, and TensorFlow sees none; check nvidia-smi and the CUDA libraries")
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    if not gpus:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', gpus[0].name)})"
