"""Evaluation of trained models, and downstream analyses of their outputs."""
