"""Distinguishing the genes and samples of a table from the annotations among them."""
