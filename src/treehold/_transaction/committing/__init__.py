"""Writing all of a draft, or a part of it, to the workspace. Start with `commit.py`."""
