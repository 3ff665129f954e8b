"""Transactions: their drafts, their merges and their checkouts."""
