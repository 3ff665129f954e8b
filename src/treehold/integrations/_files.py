"""What several adapters ask of a workspace."""

from treehold import Transaction, TreeholdError, Workspace


def leads_to_directory(files: Workspace | Transaction, path: str) -> bool:
    try:
        files.list(path, max_entries=1)
    except TreeholdError:
        return False
    return True
