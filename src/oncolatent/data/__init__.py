"""Expression matrices: input and output, units, genes, sample labels, splits, validation and simulation."""
