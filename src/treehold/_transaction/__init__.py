"""Transactions: their state, and how they are merged, rebased and committed."""
