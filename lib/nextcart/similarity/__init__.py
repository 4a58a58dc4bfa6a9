"""Products that are like each other: the vectors, the indexes that search them, and the table."""
