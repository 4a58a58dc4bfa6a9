"""Train the Wide & Deep ranker with early stopping, and calibrate it."""

import itertools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nextcart.arrays import Array, owners
from nextcart.features.rows import CATEGORY_BUCKETS, CROSS_BUCKETS, Rows
from nextcart.history.plan import Plan
from nextcart.models.calibration import fit_calibration
from nextcart.models.device import start_training
from nextcart.models.feed import Batch, Feed
from nextcart.models.files import save_model, tensorboard
from nextcart.models.wide_deep import Shape, build_wide_deep, joint_optimizer, list_loss
from nextcart.records import RecordSet
from nextcart.runs import Run

LISTS_PER_BATCH = 32
MIN_STEPS, MAX_EPOCHS = 600, 20
SAMPLE_BATCHES = 40
MIN_VARIANCE = 1e-2


def main(run: Run) -> dict[str, Any]:
    plan = Plan.read(run)
    if not plan.trainable:
        return {}
    device = start_training(plan.seed)
    training, validation = (
        Feed(RecordSet.open(run.work(f"examples/{name}")), LISTS_PER_BATCH, plan.seed)
        for name in ("training", "validation")
    )
    # In a very small shop the draw can leave either side empty.
    training, validation = training or validation, validation or training
    sample = list(itertools.islice(training.batches(), SAMPLE_BATCHES))
    labels = np.concatenate([batch["labels"].values for batch in sample])
    model = build_wide_deep(_shape(sample), math.log((labels.sum() + 1) / (len(labels) + 1)))
    epochs = max(run.settings.ranker.epochs, min(math.ceil(MIN_STEPS / len(training)), MAX_EPOCHS))
    optimizer = joint_optimizer(epochs * len(training), len(labels) / len(sample))
    model.compile(optimizer, list_loss, jit_compile=False)

    signature = tf.nest.map_structure(
        lambda array: tf.TensorSpec((None, *array.shape[1:]), array.dtype), _weighted(sample[0])
    )
    stopping = keras.callbacks.EarlyStopping(patience=max(epochs // 3, 1), restore_best_weights=True)
    with tensorboard(run.training_log("ranker")) as board:
        history = model.fit(
            training.dataset(_weighted, signature),
            validation_data=validation.dataset(_weighted, signature),
            epochs=epochs,
            callbacks=[stopping, board],
            shuffle=False,
            verbose=0,
        ).history
    save_model(_calibrated(model, validation), run.model("ranker.keras"))
    return {
        "device": device,
        "lists": training.records.count,
        "loss": history["loss"],
        "validation_loss": history["val_loss"],
    }


def _shape(sample: list[Batch]) -> Shape:
    numeric = np.concatenate([batch["numeric"].values for batch in sample])
    crosses, categories = (sample[0][name].values.shape[1] for name in ("crosses", "categories"))
    variance = np.maximum(numeric.var(axis=0, dtype=np.float64), MIN_VARIANCE)
    return Shape(numeric.mean(axis=0, dtype=np.float64), variance, crosses, CROSS_BUCKETS, categories, CATEGORY_BUCKETS)


def _inputs(batch: Batch) -> dict[str, Array]:
    lists = owners(batch["labels"].starts).astype(np.int32)
    return {name: batch[name].values for name in Rows.__annotations__} | {"lists": lists}


def _weighted(batch: Batch) -> tuple[dict[str, Array], Array, Array]:
    inputs = _inputs(batch)
    targets = np.column_stack([batch["labels"].values, inputs["lists"].astype(np.float32)])
    return inputs, targets, batch["weight"].values[inputs["lists"]]


def _calibrated(model: keras.Model, validation: Feed) -> keras.Model:
    scored = [(model.predict_on_batch(_inputs(batch))[:, 0], batch["labels"].values) for batch in validation.batches()]
    calibration = fit_calibration(*map(np.concatenate, zip(*scored, strict=True)))
    return keras.Model(model.input, calibration(model.output), name="ranker")
