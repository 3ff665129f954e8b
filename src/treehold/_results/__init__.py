"""The values that the library returns."""
