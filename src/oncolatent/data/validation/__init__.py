"""Data validation with Great Expectations, and drift between releases."""
