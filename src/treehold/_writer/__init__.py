"""The one journaled writer, which applies a plan to the disk. Start with `writer`."""
