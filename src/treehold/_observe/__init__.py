"""From the disk to a tree."""
