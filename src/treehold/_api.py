"""The public names."""

from treehold._change.approvals import Answer, Approvals, Question
from treehold._change.archive import Archive
from treehold._change.changeset import ChangeSet, Statistics
from treehold._change.edit_batch import OnError
from treehold._change.edits import ABSENT, Edit, Failure
from treehold._change.filechange import Effect, FileChange, Omission
from treehold._change.permissions import Decision, Operation, Request, Rule, Rules
from treehold._change.quota import Limits
from treehold._change.skipped import Note, NoteKind, Reason, Skipped
from treehold._errors import (
    Conflict,
    ConflictError,
    ConflictKind,
    HeadMovedError,
    RollbackError,
    TransactionBusyError,
    TransactionEndedError,
    TreeholdError,
    UnavailableError,
)
from treehold._fs.feed import Feed, Notice
from treehold._fs.local import LocalFileSystem
from treehold._fs.memory import MemoryFileSystem
from treehold._fs.overlay import OverlayFileSystem
from treehold._fs.places import user_directory
from treehold._fs.protocol import FileSystem, Stat
from treehold._fs.read_only import ReadOnlyFileSystem
from treehold._observe.debounce import BatchEnd
from treehold._observe.progress import Progress
from treehold._search.matching import Match, MatchCount
from treehold._store.checkpoints import Origin, Summary
from treehold._store.compaction import Compaction
from treehold._store.entries import Kind
from treehold._store.location import store_for
from treehold._store.records import Recording, RecordKind
from treehold._store.steps import StepKind
from treehold._store.verification import Verification
from treehold._workspace.async_conversation import AsyncConversation
from treehold._workspace.async_transaction import AsyncTransaction
from treehold._workspace.asynchronous import AsyncWorkspace
from treehold._workspace.care import Storage
from treehold._workspace.conversation import Conversation
from treehold._workspace.event_types import (
    ChangeEvent,
    CheckpointEvent,
    ConversationEvent,
    IncompleteScan,
    InstructionsDiscovered,
)
from treehold._workspace.events import AsyncEvents, Events
from treehold._workspace.merging import Strategy
from treehold._workspace.mounting import Mount
from treehold._workspace.options import Watch
from treehold._workspace.resolving import Side
from treehold._workspace.results import (
    Applied,
    Checkpoint,
    Content,
    Info,
    MountStatus,
    Page,
    PathState,
    PathStatus,
    Record,
    Status,
    Step,
    SyncReport,
)
from treehold._workspace.searching import Output
from treehold._workspace.stores import StoreInfo, stores
from treehold._workspace.transaction import Transaction
from treehold._workspace.workspace import Workspace

__all__ = [
    "ABSENT",
    "Answer",
    "Applied",
    "Approvals",
    "Archive",
    "AsyncConversation",
    "AsyncEvents",
    "AsyncTransaction",
    "AsyncWorkspace",
    "BatchEnd",
    "ChangeEvent",
    "ChangeSet",
    "Checkpoint",
    "CheckpointEvent",
    "Compaction",
    "Conflict",
    "ConflictError",
    "ConflictKind",
    "Content",
    "Conversation",
    "ConversationEvent",
    "Decision",
    "Edit",
    "Effect",
    "Events",
    "Failure",
    "Feed",
    "FileChange",
    "FileSystem",
    "HeadMovedError",
    "IncompleteScan",
    "Info",
    "InstructionsDiscovered",
    "Kind",
    "Limits",
    "LocalFileSystem",
    "Match",
    "MatchCount",
    "MemoryFileSystem",
    "Mount",
    "MountStatus",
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
    "Question",
    "ReadOnlyFileSystem",
    "Reason",
    "Record",
    "RecordKind",
    "Recording",
    "Request",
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
    "SyncReport",
    "Transaction",
    "TransactionBusyError",
    "TransactionEndedError",
    "TreeholdError",
    "UnavailableError",
    "Verification",
    "Watch",
    "Workspace",
    "store_for",
    "stores",
    "user_directory",
]
