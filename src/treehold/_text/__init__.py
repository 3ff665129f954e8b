"""Decoding, searching, editing, diffing and merging text. Nothing here touches a file."""
