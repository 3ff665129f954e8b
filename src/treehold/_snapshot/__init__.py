"""Bringing the last known tree up to date with the disk, and recording what changed."""
