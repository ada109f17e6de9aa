"""Evaluation and comparison of models on held-out samples."""
