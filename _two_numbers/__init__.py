"""The machinery beneath `two_numbers`. Nothing here is public, and nothing imports upward."""
