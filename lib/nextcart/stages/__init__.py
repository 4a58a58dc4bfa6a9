"""One module per stage of the night. Stages meet only in a run's files."""

from nextcart import models  # noqa: F401  (it must set its options before any stage imports TensorFlow)
