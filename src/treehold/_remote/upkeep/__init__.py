"""Looking after a remote, with no workspace: its names, its garbage and its damage."""
