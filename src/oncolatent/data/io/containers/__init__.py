"""Readers of binary containers: AnnData, loom and Matrix Market."""
