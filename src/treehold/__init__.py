"""The file layer of a coding agent: atomic edits, checkpoints and undo on a real directory."""

# The public names are in `_api.py`. They are imported when one is first used, because an agent's hook must
# start quickly and needs none of them. For the same reason, `typing` is not imported.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from treehold._api import *  # noqa: F403
else:
    del TYPE_CHECKING

    # The names that the common commands use, by module. These are imported without the rest of `_api.py`.
    _SHORTCUTS = {
        "_disk.progress": "Progress",
        "_edit.edit": "Edit",
        "_errors": "ConfigError ConflictError CorruptStoreError ExistsError LimitError NotFoundError "
        "TransactionEndedError TreeholdError UnavailableError",
        "_history.applied": "Applied",
        "_objects.entry": "Kind",
        "_policy.quota": "Limits",
        "_policy.rules": "Rule",
        "_results.changeset": "ChangeSet",
        "_results.file_change": "Effect FileChange Omission",
        "_results.history": "Checkpoint Record Step",
        "_results.hunk": "Hunk",
        "_results.page": "Page",
        "_results.protection": "Protection",
        "_results.skipped": "Note NoteKind Reason Skipped",
        "_results.transactions": "PathState PathStatus Resolution Side Strategy",
        "_search.match": "Match",
        "_store.tables.checkpoints": "Summary",
        "_store.tables.steps": "StepKind",
        "_workspace.maintenance": "Storage",
        "_workspace.status": "MountStatus Status",
        "_workspace.stores": "stores",
        "_workspace.transaction": "Transaction",
        "_workspace.user_dirs": "store_for",
        "_workspace.workspace": "Workspace",
    }

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            from importlib import import_module

            source = next((module for module, names in _SHORTCUTS.items() if name in names.split()), "_api")
            module = import_module(f"treehold.{source}")
            if source != "_api" or name in (*module.__all__, "__all__"):
                globals()[name] = getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module 'treehold' has no attribute {name!r}")

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})
