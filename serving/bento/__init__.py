"""Building and testing a bento."""
