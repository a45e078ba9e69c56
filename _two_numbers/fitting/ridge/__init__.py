"""Ridge regressions for every penalty at once."""
