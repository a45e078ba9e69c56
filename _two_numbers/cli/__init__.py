"""Flags as a call, and the output files."""
