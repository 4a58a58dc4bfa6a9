"""The layers that nextcart adds to Keras."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

Tensor = Any


@keras.saving.register_keras_serializable("nextcart")
class MaskedPooling(keras.layers.Layer):
    """The L2-normalised mean of embeddings, leaving out token 0.

    Takes embeddings (batch, length, width) and their tokens (batch, length), newest first, and gives
    (batch, width). With a `decay` below 1, each step back counts that much less. An empty history gives zeros.
    """

    def __init__(self, decay: float = 1.0, **options: Any) -> None:
        super().__init__(**options)
        self.decay = decay

    def call(self, embeddings: Tensor, tokens: Tensor) -> Tensor:
        weights = ops.cast(tokens > 0, "float32") * ops.power(self.decay, ops.arange(tokens.shape[1], dtype="float32"))
        total = ops.sum(embeddings * weights[:, :, None], axis=1)
        return total * ops.rsqrt(ops.sum(total * total, axis=1, keepdims=True) + 1e-8)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "decay": self.decay}


@keras.saving.register_keras_serializable("nextcart")
class ListContext(keras.layers.Layer):
    """Lets each row see the others of its list: a gated mean over the list rescales every row.

    Takes rows (rows, width) and each row's list number (rows,), which rises from 0, and gives (rows, width).
    """

    def build(self, rows_shape: Sequence[int], lists_shape: Sequence[int]) -> None:
        width = rows_shape[-1]
        self.gate = self.add_weight(name="gate", shape=(width, 1))
        self.scale = self.add_weight(name="scale", shape=(width, width), initializer="zeros")

    def call(self, rows: Tensor, lists: Tensor) -> Tensor:
        count = lists[-1] + 1
        weights = ops.sigmoid(ops.matmul(rows, self.gate))
        mean = ops.segment_sum(rows * weights, lists, count) / (ops.segment_sum(weights, lists, count) + 1e-3)
        return rows * ops.take(1 + ops.matmul(mean, self.scale), lists, axis=0)

    def compute_output_shape(self, rows_shape: Sequence[int], lists_shape: Sequence[int]) -> Sequence[int]:
        return rows_shape


@keras.saving.register_keras_serializable("nextcart")
class Calibration(keras.layers.Layer):
    """Turns logits (rows, 1) into chances through a rising, piecewise linear map, so that no order changes."""

    def __init__(self, edges: Sequence[float], slopes: Sequence[float], intercept: float, **options: Any) -> None:
        super().__init__(**options)
        self.edges, self.slopes, self.intercept = list(edges), list(slopes), intercept

    def call(self, logits: Tensor) -> Tensor:
        edges, slopes = ops.array(list(self.edges)), ops.array(list(self.slopes))
        pieces = ops.minimum(ops.maximum(logits, edges[:-1]), edges[1:])
        return ops.sigmoid(ops.sum(pieces * slopes, axis=1) + self.intercept)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "edges": list(self.edges),
            "slopes": list(self.slopes),
            "intercept": self.intercept,
        }
