"""Time and memory of every feature, through each interface."""
