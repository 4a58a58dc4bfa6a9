"""Keras reads and writes only local files; a run's models and logs may be anywhere."""

import functools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras

from nextcart import storage
from nextcart.models import layers  # noqa: F401  (registers the layers that saved models name)


def save_model(model: keras.Model, url: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        storage.copy(f"{folder}/model.keras", url)


def load_model(url: str) -> keras.Model:
    """Loaded once per worker, and again only if the file changes."""
    return _load(url, storage.version(url))


@functools.lru_cache(maxsize=4)
def _load(url: str, version: str) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.keras").write_bytes(storage.read_bytes(url))
        return keras.saving.load_model(Path(folder, "model.keras"), compile=False)


@contextmanager
def tensorboard(url: str) -> Iterator[keras.callbacks.Callback]:
    with tempfile.TemporaryDirectory() as folder:
        yield keras.callbacks.TensorBoard(folder, write_graph=False)
        storage.copy(folder, url)
