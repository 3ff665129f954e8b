"""The checks of `treehold doctor`."""

import shutil
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from treehold import ConfigError, Reason, Status, TreeholdError, Workspace, store_for
from treehold._agents.client import is_watcher_answering
from treehold._agents.roots import roots_for
from treehold._agents.setup.agent_checks import check_agents, install_again, is_outdated
from treehold._agents.setup.probe import probe_hook_command
from treehold._agents.watcher import watcher_pid
from treehold._cli.output import report
from treehold._cli.output.agents_summary import last_event
from treehold._cli.session import Session, roots_needing_force
from treehold._config import FILE_NAME, read_config

_MIN_FREE_BYTES = 256 << 20
_UNCOVERED_FIXES = {
    Reason.OVER_BUDGET: f"Raise `protect` in {FILE_NAME}.",
    Reason.OVERSIZE: f"Raise `max_file_size` in {FILE_NAME}.",
    Reason.UNREADABLE: "Make them readable.",
}


class Level(StrEnum):
    """How much a finding matters."""

    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


class Finding(NamedTuple):
    """The result of one check."""

    subject: str
    level: Level
    text: str
    fix: str | None = None


def examine(session: Session) -> Iterator[Finding]:
    """Run every check for the session's root. No store is made for a root that has none."""
    session.find_root()
    # Those that need force can be named in a project's hooks.
    if session.root not in roots_needing_force() and not roots_for(session.root, []):
        text = "it is shared, or holds your home directory, so no turn is recorded here."
        yield Finding("root", Level.PROBLEM, text, "Start the agent in a project.")
        return
    if session.is_inside_store:
        session.open(tolerates_bad_config=True, allows_checkout=True)  # This finds the checkout's top.
    is_in_subdirectory = session.relative(".") != "."
    yield from _agent_findings(session.top, is_in_subdirectory=is_in_subdirectory)
    watcher = _watcher_finding(session.root)
    yield watcher
    try:
        read_config(session.root)
    except ConfigError as error:
        yield Finding(
            FILE_NAME, Level.PROBLEM, error.message, error.hint or "Correct it. Until then it is not read."
        )
    if not store_for(session.root).exists():
        yield Finding("store", Level.NOTE, "there is no history yet. An agent's first prompt starts one.")
    elif watcher.level is not Level.PROBLEM:  # A watcher that is stuck may hold the store's locks.
        try:
            draft = session.draft
            workspace = session.open(tolerates_bad_config=True) if draft is None else draft.parent
            yield from _store_findings(workspace)
        except TreeholdError as error:
            fix = error.hint or "`treehold stores --delete` removes the history, and leaves your files."
            yield Finding("store", Level.PROBLEM, error.message, fix)


def _agent_findings(root: str, *, is_in_subdirectory: bool) -> Iterator[Finding]:
    statuses = check_agents(root)
    if not any(status.hook_files for status in statuses):
        text = "none has hooks for this directory, so no turn is recorded."
        yield Finding(
            "agents", Level.PROBLEM, text, "treehold install, with --global to cover every worktree and clone"
        )
    for status in statuses:
        name = status.adapter.name
        if not status.hook_files:
            yield Finding(
                name, Level.NOTE, f"it has no hooks here; {last_event(status)}.", f"treehold install {name}"
            )
            continue
        problem = status.problem or probe_hook_command(status, root)
        if problem is not None:
            yield Finding(name, Level.PROBLEM, f"{problem.text}; {last_event(status)}.", problem.fix)
            continue
        text = f"hooks in {' and '.join(file.path for file in status.hook_files)}; {last_event(status)}."
        if status.last_event is None:
            fix = f"If {status.adapter.title} has worked here, restart it in the root, and let it trust the project."
            yield Finding(name, Level.NOTE, text, fix)
        else:
            yield Finding(name, Level.OK, text)
        for file in status.hook_files:
            if is_outdated(status.adapter, file):
                text = f"the hooks in {file.path} are of an older kind, and can miss subagents and worktrees."
                yield Finding(name, Level.NOTE, text, install_again(status.adapter, file))
        has_global_hooks = any(file.is_global for file in status.hook_files)
        if is_in_subdirectory and not (has_global_hooks or status.adapter.finds_settings_above):
            text = "it is not recorded if it is started in this subdirectory."
            yield Finding(
                name, Level.NOTE, text, f"Start it in the root, or: treehold install {name} --global"
            )


def _watcher_finding(root: str) -> Finding:
    pid = watcher_pid(root)
    if pid is None:
        return Finding("watcher", Level.OK, "it is not running. The next hook starts it.")
    if is_watcher_answering(root):
        return Finding("watcher", Level.OK, f"it is running, as process {pid}.")
    fix = f"Wait, if it is taking the first checkpoint of a large tree. Otherwise: kill -9 {pid}"
    return Finding("watcher", Level.PROBLEM, f"process {pid} does not answer.", fix)


def _store_findings(workspace: Workspace) -> Iterator[Finding]:
    storage = workspace.storage()
    if workspace.verify().ok:
        yield Finding("store", Level.OK, f"it is sound, and takes {report.size(storage.bytes)}.")
    else:
        fix = "`treehold verify` says what is damaged, and `treehold checkpoint` saves the tree afresh."
        yield Finding("store", Level.PROBLEM, "some of the history is damaged.", fix)

    assert storage.directory is not None
    free_bytes = shutil.disk_usage(storage.directory).free
    text = f"{report.size(free_bytes)} free on the store's disk."
    if free_bytes < _MIN_FREE_BYTES:
        yield Finding(
            "space", Level.PROBLEM, f"only {text}", "Free some space. `treehold compact` drops old history."
        )
    else:
        yield Finding("space", Level.OK, text)
    yield from _coverage_findings(workspace.status())


def _coverage_findings(status: Status) -> Iterator[Finding]:
    """Yield a note for each reason that undo could not bring some paths back."""
    if not all(mount.covered for mount in status.mounts):
        yield Finding("coverage", Level.NOTE, "the tree has not been saved yet.", "treehold checkpoint")
        return
    # What is merely ignored is either protected as data, or listed there with its reason.
    omitted = [item for item in status.omitted if item.reason not in (Reason.IGNORED, Reason.KEPT_ASIDE)]
    uncovered = [*omitted, *status.protection.unprotected]
    if not uncovered:
        yield Finding("coverage", Level.OK, "every file is saved before an agent's tool runs.")
    for reason in dict.fromkeys(item.reason for item in uncovered):
        for line in report.skipped_lines([item for item in uncovered if item.reason is reason]):
            text = line if isinstance(line, str) else line[0]
            yield Finding("coverage", Level.NOTE, text.strip(), _UNCOVERED_FIXES.get(reason))
