"""Differential expression between two groups of samples."""
