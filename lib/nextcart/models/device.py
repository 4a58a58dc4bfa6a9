"""Where training runs."""

import keras
import tensorflow as tf


def start_training(seed: int) -> str:
    """Seed everything and name the device. TensorFlow places the work on a GPU whenever it sees one."""
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', gpus[0].name)})"
