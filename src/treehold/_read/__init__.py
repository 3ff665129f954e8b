"""Reading files from a workspace, a draft or a revision."""
