"""Pure functions on the bytes of text files."""
