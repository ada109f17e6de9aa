"""The single-cell variational autoencoder (VAE)."""
