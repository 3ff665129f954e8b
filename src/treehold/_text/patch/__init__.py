"""Parsing patches and applying them to text."""
