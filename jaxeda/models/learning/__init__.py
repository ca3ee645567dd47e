"""Searches for a model's structure."""
