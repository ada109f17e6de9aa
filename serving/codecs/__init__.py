"""Parsers of request bodies and encoders of responses."""
