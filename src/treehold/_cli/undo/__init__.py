"""Helping a person with an undo: choosing hunks, explaining conflicts, and saying how to go on."""
