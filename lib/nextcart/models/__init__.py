"""The Keras models, their Petastorm feed and their training. Only trainer stages and scoring tasks import these."""

import os

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
