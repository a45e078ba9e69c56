"""Errors, array helpers, memory, parallel work, and what a result holds."""
