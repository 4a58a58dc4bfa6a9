"""The commands that inspect an input or a published run."""
