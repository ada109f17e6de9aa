"""The BentoML service, the bento build and its smoke test."""
