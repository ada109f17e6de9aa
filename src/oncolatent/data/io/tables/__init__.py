"""Parsing of delimited text, Excel and Parquet tables."""
