"""Changing a tree in memory, and turning the result into a plan for the writer."""
