"""The file layer of a coding agent: atomic edits, checkpoints and undo on a real directory."""

from treehold._change.changeset import ChangeSet, Statistics
from treehold._change.filechange import Effect, FileChange, Omission
from treehold._change.skipped import Reason, Skipped
from treehold._errors import (
    Conflict,
    ConflictError,
    ConflictKind,
    HeadMovedError,
    RollbackError,
    TreeholdError,
    UnavailableError,
)
from treehold._fs.local import LocalFileSystem
from treehold._fs.memory import MemoryFileSystem
from treehold._fs.protocol import FileSystem, Stat
from treehold._observe.progress import Progress
from treehold._store.checkpoints import Origin, Summary
from treehold._store.entries import Kind
from treehold._store.records import RecordKind
from treehold._store.steps import StepKind
from treehold._workspace.results import Applied, Checkpoint, Content, Info, Page, Record, Status, Step
from treehold._workspace.workspace import Workspace, store_for

__all__ = [
    "Applied",
    "ChangeSet",
    "Checkpoint",
    "Conflict",
    "ConflictError",
    "ConflictKind",
    "Content",
    "Effect",
    "FileChange",
    "FileSystem",
    "HeadMovedError",
    "Info",
    "Kind",
    "LocalFileSystem",
    "MemoryFileSystem",
    "Omission",
    "Origin",
    "Page",
    "Progress",
    "Reason",
    "Record",
    "RecordKind",
    "RollbackError",
    "Skipped",
    "Stat",
    "Statistics",
    "Status",
    "Step",
    "StepKind",
    "Summary",
    "TreeholdError",
    "UnavailableError",
    "Workspace",
    "store_for",
]
