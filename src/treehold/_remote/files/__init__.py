"""The files of a remote: where they are kept, how they are encoded, and how they are encrypted."""
