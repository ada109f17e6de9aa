"""Readers and writers of file formats. `read` selects the reader and `write` the writer."""
