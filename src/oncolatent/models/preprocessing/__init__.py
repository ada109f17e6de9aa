"""Conversion of an input matrix to the genes, units and library size of a model."""
