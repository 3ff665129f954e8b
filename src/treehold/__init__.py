"""The file layer of a coding agent: atomic edits, checkpoints and undo on a real directory."""

from treehold._change.archive import Archive
from treehold._change.changeset import ChangeSet, Statistics
from treehold._change.edit_batch import OnError
from treehold._change.edits import ABSENT, Edit, Failure
from treehold._change.filechange import Effect, FileChange, Omission
from treehold._change.skipped import Note, NoteKind, Reason, Skipped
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
from treehold._store.compaction import Compaction
from treehold._store.entries import Kind
from treehold._store.records import Recording, RecordKind
from treehold._store.steps import StepKind
from treehold._store.verification import Verification
from treehold._workspace.asynchronous import AsyncWorkspace
from treehold._workspace.care import Storage
from treehold._workspace.results import Applied, Checkpoint, Content, Info, Page, Record, Status, Step
from treehold._workspace.stores import StoreInfo, store_for, stores
from treehold._workspace.workspace import Workspace

__all__ = [
    "ABSENT",
    "Applied",
    "Archive",
    "AsyncWorkspace",
    "ChangeSet",
    "Checkpoint",
    "Compaction",
    "Conflict",
    "ConflictError",
    "ConflictKind",
    "Content",
    "Edit",
    "Effect",
    "Failure",
    "FileChange",
    "FileSystem",
    "HeadMovedError",
    "Info",
    "Kind",
    "LocalFileSystem",
    "MemoryFileSystem",
    "Note",
    "NoteKind",
    "Omission",
    "OnError",
    "Origin",
    "Page",
    "Progress",
    "Reason",
    "Record",
    "RecordKind",
    "Recording",
    "RollbackError",
    "Skipped",
    "Stat",
    "Statistics",
    "Status",
    "Step",
    "StepKind",
    "Storage",
    "StoreInfo",
    "Summary",
    "TreeholdError",
    "UnavailableError",
    "Verification",
    "Workspace",
    "store_for",
    "stores",
]
