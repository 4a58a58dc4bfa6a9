"""Training and scoring variants of the settings on the same held-out users."""
