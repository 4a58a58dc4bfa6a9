"""Wide & Deep (Cheng et al. 2016): a sparse linear model and a network, added and trained together."""

from dataclasses import dataclass

import keras
from keras import ops

from nextcart.arrays import Array
from nextcart.models.layers import ListContext, Tensor

WIDE = "wide"


@dataclass(frozen=True)
class Shape:
    """The model's inputs. `numeric` is standardised inside the model with `mean` and `variance`."""

    mean: Array
    variance: Array
    crosses: int
    cross_buckets: int
    categories: int
    category_buckets: int


def build_wide_deep(shape: Shape, base_logit: float) -> keras.Model:
    """Gives a logit (rows, 1). `lists` numbers the groups of rows that compete with each other."""
    inputs = {
        "numeric": keras.Input((len(shape.mean),), name="numeric"),
        "crosses": keras.Input((shape.crosses,), dtype="int32", name="crosses"),
        "categories": keras.Input((shape.categories,), dtype="int32", name="categories"),
        "lists": keras.Input((), dtype="int32", name="lists"),
    }
    wide = keras.layers.Embedding(shape.cross_buckets, 1, "zeros", name=WIDE)(inputs["crosses"])

    numeric = keras.layers.Normalization(mean=shape.mean.tolist(), variance=shape.variance.tolist())(inputs["numeric"])
    embedded = keras.layers.Flatten()(keras.layers.Embedding(shape.category_buckets, 4)(inputs["categories"]))
    deep = keras.layers.Dense(128, activation="relu")(keras.layers.Concatenate()([numeric, embedded]))
    deep = keras.layers.Dense(64, activation="relu")(deep)
    deep = keras.layers.Dense(32, activation="relu")(ListContext()(deep, inputs["lists"]))
    deep = keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(base_logit))(deep)
    return keras.Model(inputs, ops.sum(wide, axis=1) + deep, name="wide_deep")


def list_loss(targets: Tensor, logits: Tensor) -> Tensor:
    """Per row: binary cross-entropy, plus for a hit the cross-entropy of a softmax over its list.

    `targets` is (rows, 2): the label, and the list's number.
    """
    labels, lists, logits = targets[:, 0], ops.cast(targets[:, 1], "int32"), logits[:, 0]
    totals = ops.segment_sum(ops.exp(ops.minimum(logits, 30.0)), lists, lists[-1] + 1)
    listwise = ops.take(ops.log(totals + 1e-9), lists) - logits
    return ops.softplus(logits) - labels * logits + labels * listwise


def joint_optimizer(steps: int, rows_per_batch: float) -> keras.optimizers.Optimizer:
    """FTRL with L1 for the wide side, so that a cross needs real evidence to leave zero; AdamW for the deep side."""
    # The loss is a batch's mean, while FTRL's penalties are meant in units of one row's gradient.
    row = 1 / rows_per_batch
    wide = keras.optimizers.Ftrl(
        0.05, initial_accumulator_value=row**2, l1_regularization_strength=2 * row, l2_regularization_strength=20 * row
    )
    warmup = steps // 20
    schedule = keras.optimizers.schedules.CosineDecay(1e-4, steps - warmup, warmup_target=4e-3, warmup_steps=warmup)
    deep = keras.optimizers.AdamW(schedule, weight_decay=0.1)
    deep.exclude_from_weight_decay(var_names=["bias"])
    return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(deep, {f"{WIDE}/.*": wide}))
