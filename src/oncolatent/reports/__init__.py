"""HTML reports and their figures. Reports are self-contained and make no network requests."""
