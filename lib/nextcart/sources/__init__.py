"""Finding, reading and validating a shop's tables."""
