"""One module per stage of the night. Stages meet only in a run's files."""
