"""Single-cell analysis: clusters, trajectories, marker genes and signatures."""
