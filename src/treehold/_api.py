"""The public names."""

from treehold._bisect.result import Bisection
from treehold._context.mounts import Mount
from treehold._context.options import Watch
from treehold._disk.progress import Progress
from treehold._edit.archive import Archive
from treehold._edit.arguments import ABSENT, OnError
from treehold._edit.edit import Edit, Failure
from treehold._errors import (
    AmbiguousMatchError,
    ConfigError,
    Conflict,
    ConflictError,
    ConflictHunk,
    ConflictKind,
    CorruptStoreError,
    DeniedError,
    DiskFullError,
    EncodingError,
    ExistsError,
    FileError,
    HeadMovedError,
    InvalidArgumentError,
    InvalidPathError,
    IsDirectoryError,
    LimitError,
    MountUnavailableError,
    NoMatchError,
    NotAbsentError,
    NotDirectoryError,
    NotEmptyError,
    NotFoundError,
    NotPermittedError,
    QuotaError,
    RaceError,
    RevisionNotFoundError,
    RollbackError,
    SymlinkLoopError,
    TransactionBusyError,
    TransactionEndedError,
    TreeholdError,
    UnavailableError,
    UnsupportedError,
)
from treehold._export.result import Export, ExportedCommit
from treehold._fs.memory import MemoryFileSystem
from treehold._fs.overlay import OverlayFileSystem
from treehold._fs.protocol import Feed, FileSystem, Notice, Stat
from treehold._fs.read_only import ReadOnlyFileSystem
from treehold._history.applied import Applied
from treehold._history.writing.sync import SyncReport
from treehold._instructions.conversation import Conversation
from treehold._objects.entry import Kind
from treehold._policy.approvals import Answer, Approvals, Question
from treehold._policy.policy import Rules
from treehold._policy.quota import Limits
from treehold._policy.requests import Operation, Request
from treehold._policy.rules import Decision, Rule
from treehold._posix.filesystem import LocalFileSystem
from treehold._remote.remote import Remote
from treehold._remote.results import (
    Pulled,
    Pushed,
    RemoteCompaction,
    RemoteRepository,
    RemoteVerification,
    RemoteWorkspace,
)
from treehold._results.blame import BlameLine
from treehold._results.changeset import ChangeSet, Statistics
from treehold._results.file_change import Effect, FileChange, Omission
from treehold._results.files import Content, Info
from treehold._results.history import Checkpoint, Record, Step
from treehold._results.hunk import Hunk
from treehold._results.page import Page
from treehold._results.protection import Protection
from treehold._results.skipped import Note, NoteKind, Reason, Skipped
from treehold._results.transactions import DroppedChange, PathState, PathStatus, Resolution, Side, Strategy
from treehold._search.arguments import Output
from treehold._search.match import Match, MatchCount
from treehold._store.maintenance.gc import Compaction
from treehold._store.maintenance.verify import Verification
from treehold._store.tables.checkpoints import Origin, Summary
from treehold._store.tables.records import Recording, RecordKind
from treehold._store.tables.steps import StepKind
from treehold._watch.debounce import BatchEnd
from treehold._watch.events import (
    ChangeEvent,
    CheckpointEvent,
    ConversationEvent,
    IncompleteScan,
    InstructionsDiscovered,
)
from treehold._watch.stream import AsyncEvents, Events
from treehold._workspace.aio import AsyncConversation, AsyncRemote, AsyncTransaction, AsyncWorkspace
from treehold._workspace.maintenance import Storage
from treehold._workspace.status import MountStatus, Status
from treehold._workspace.stores import StoreInfo, stores
from treehold._workspace.transaction import Transaction
from treehold._workspace.user_dirs import store_for, user_directory
from treehold._workspace.workspace import Workspace

__all__ = [
    "ABSENT",
    "AmbiguousMatchError",
    "Answer",
    "Applied",
    "Approvals",
    "Archive",
    "AsyncConversation",
    "AsyncEvents",
    "AsyncRemote",
    "AsyncTransaction",
    "AsyncWorkspace",
    "BatchEnd",
    "Bisection",
    "BlameLine",
    "ChangeEvent",
    "ChangeSet",
    "Checkpoint",
    "CheckpointEvent",
    "Compaction",
    "ConfigError",
    "Conflict",
    "ConflictError",
    "ConflictHunk",
    "ConflictKind",
    "Content",
    "Conversation",
    "ConversationEvent",
    "CorruptStoreError",
    "Decision",
    "DeniedError",
    "DiskFullError",
    "DroppedChange",
    "Edit",
    "Effect",
    "EncodingError",
    "Events",
    "ExistsError",
    "Export",
    "ExportedCommit",
    "Failure",
    "Feed",
    "FileChange",
    "FileError",
    "FileSystem",
    "HeadMovedError",
    "Hunk",
    "IncompleteScan",
    "Info",
    "InstructionsDiscovered",
    "InvalidArgumentError",
    "InvalidPathError",
    "IsDirectoryError",
    "Kind",
    "LimitError",
    "Limits",
    "LocalFileSystem",
    "Match",
    "MatchCount",
    "MemoryFileSystem",
    "Mount",
    "MountStatus",
    "MountUnavailableError",
    "NoMatchError",
    "NotAbsentError",
    "NotDirectoryError",
    "NotEmptyError",
    "NotFoundError",
    "NotPermittedError",
    "Note",
    "NoteKind",
    "Notice",
    "Omission",
    "OnError",
    "Operation",
    "Origin",
    "Output",
    "OverlayFileSystem",
    "Page",
    "PathState",
    "PathStatus",
    "Progress",
    "Protection",
    "Pulled",
    "Pushed",
    "Question",
    "QuotaError",
    "RaceError",
    "ReadOnlyFileSystem",
    "Reason",
    "Record",
    "RecordKind",
    "Recording",
    "Remote",
    "RemoteCompaction",
    "RemoteRepository",
    "RemoteVerification",
    "RemoteWorkspace",
    "Request",
    "Resolution",
    "RevisionNotFoundError",
    "RollbackError",
    "Rule",
    "Rules",
    "Side",
    "Skipped",
    "Stat",
    "Statistics",
    "Status",
    "Step",
    "StepKind",
    "Storage",
    "StoreInfo",
    "Strategy",
    "Summary",
    "SymlinkLoopError",
    "SyncReport",
    "Transaction",
    "TransactionBusyError",
    "TransactionEndedError",
    "TreeholdError",
    "UnavailableError",
    "UnsupportedError",
    "Verification",
    "Watch",
    "Workspace",
    "store_for",
    "stores",
    "user_directory",
]
