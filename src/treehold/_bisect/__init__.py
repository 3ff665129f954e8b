"""Bisect: finding the stage of the timeline at which a check begins to fail."""
