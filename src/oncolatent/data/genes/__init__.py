"""Gene identifiers: parsing, matching and annotation."""
