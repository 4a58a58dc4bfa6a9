"""Turning scores into the tables that users read."""
