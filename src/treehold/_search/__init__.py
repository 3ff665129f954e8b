"""Listing, globbing and searching files."""
