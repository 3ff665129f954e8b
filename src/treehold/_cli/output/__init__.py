"""Turning results into words, and printing them."""
