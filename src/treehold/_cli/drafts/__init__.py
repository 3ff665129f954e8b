"""Printing drafts, setting up their checkouts, and running commands there."""
