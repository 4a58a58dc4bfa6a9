"""Train the Wide & Deep ranker with early stopping, and calibrate it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nextcart.arrays import Array, owners
from nextcart.features.rows import CATEGORY_BUCKETS, CROSS_BUCKETS, FEATURE_COLUMNS
from nextcart.history.plan import Plan
from nextcart.models.calibration import fit_calibration
from nextcart.models.device import start_training
from nextcart.models.feed import Batch, Feed
from nextcart.models.files import predictor, save_model, tensorboard
from nextcart.models.importance import permutation_importance
from nextcart.models.wide_deep import Shape, build_wide_deep, joint_optimizer, list_loss
from nextcart.records import RecordSet
from nextcart.runs import Run

LISTS_PER_BATCH = 32
MIN_STEPS, MAX_EPOCHS = 600, 20
SAMPLE_BATCHES = 40
LISTS_FOR_IMPORTANCE = 128


def main(run: Run) -> dict[str, Any]:
    plan, settings = Plan.read(run), run.settings.ranker
    device = start_training(plan.seed, run.settings.train.device)
    training, validation = (
        Feed(RecordSet.open(run.work(f"examples/{name}")), LISTS_PER_BATCH, plan.seed)
        for name in ("training", "validation")
    )
    # In a very small shop the draw can leave either side empty.
    training, validation = training or validation, validation or training
    sample = next(replace(training, batch_size=SAMPLE_BATCHES * LISTS_PER_BATCH).batches())
    labels, lists = sample["labels"].values, len(sample["weight"].values)
    shape = Shape.of(_inputs(sample, [*sample, "lists"]), CROSS_BUCKETS, CATEGORY_BUCKETS)
    model = build_wide_deep(shape, math.log((labels.sum() + 1) / (len(labels) + 1)), settings.sides)
    epochs = max(settings.epochs, min(math.ceil(MIN_STEPS / len(training)), MAX_EPOCHS))
    rows_per_batch = len(labels) / math.ceil(lists / LISTS_PER_BATCH)
    optimizer = joint_optimizer(epochs * len(training), rows_per_batch, settings.deep_optimizer)
    model.compile(optimizer, list_loss, jit_compile=False)

    def weighted(batch: Batch) -> tuple[dict[str, Array], Array, Array]:
        lists = owners(batch["labels"].starts)
        targets = np.column_stack([batch["labels"].values, lists.astype(np.float32)])
        return _inputs(batch, model.input), targets, batch["weight"].values[lists]

    signature = tf.nest.map_structure(lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), weighted(sample))
    stopping = keras.callbacks.EarlyStopping(patience=max(epochs // 3, 1), restore_best_weights=True)
    with tensorboard(run.training_log("ranker")) as board:
        history = model.fit(
            training.dataset(weighted, signature),
            validation_data=validation.dataset(weighted, signature),
            epochs=epochs,
            callbacks=[stopping, board],
            shuffle=False,
            verbose=0,
        ).history
    ranker = _calibrated(model, validation)
    save_model(ranker, run.model("ranker.keras"))
    some = next(replace(validation, batch_size=LISTS_FOR_IMPORTANCE).batches())
    return {
        "device": device,
        "lists": training.records.count,
        "loss": history["loss"],
        "validation_loss": history["val_loss"],
        "importance": permutation_importance(
            predictor(ranker), _inputs(some, model.input), some["labels"].values, FEATURE_COLUMNS, plan.seed
        ),
    }


def _inputs(batch: Batch, names: Iterable[str]) -> dict[str, Array]:
    lists = owners(batch["labels"].starts).astype(np.int32)
    return {name: lists if name == "lists" else batch[name].values for name in names}


def _calibrated(model: keras.Model, validation: Feed) -> keras.Model:
    predict = predictor(model)
    scored = [(predict(_inputs(batch, model.input))[:, 0], batch["labels"].values) for batch in validation.batches()]
    calibration = fit_calibration(*map(np.concatenate, zip(*scored, strict=True)))
    return keras.Model(model.input, calibration(model.output), name="ranker")
