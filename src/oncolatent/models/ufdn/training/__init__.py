"""Training of the UFDN networks, classifier and residual transport."""
