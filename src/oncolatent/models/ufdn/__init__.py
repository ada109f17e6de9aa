"""The UFDN: a conditional autoencoder that translates bulk RNA-seq profiles between cohorts."""
