"""The tests of the machinery, and what all tests share. `python tests.py` runs them."""
