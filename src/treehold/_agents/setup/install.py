"""Writing an agent's hooks and its undo command, for one project or for every project of the user."""

import contextlib
import json
import os
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

from treehold import ABSENT, Edit, TreeholdError, Workspace
from treehold._agents.adapters.base import Adapter
from treehold._agents.setup.commands import MISSING_WARNING, PROGRAM, hook_command, write_launcher
from treehold._agents.setup.installed import MARKER, is_plugin
from treehold._agents.setup.settings_file import with_hooks, without_hooks
from treehold._authors import SETUP_AUTHOR


class Installed(NamedTuple):
    """What was done for one agent."""

    path: str
    """The file that holds its hooks."""
    is_changed: bool
    foreign_file: str | None
    """The file where its undo command would go, if somebody else's is there and was left alone."""


class _File:
    """A file as it was read, so that an edit of it fails if it has changed since."""

    def __init__(self, workspace: Workspace, path: str) -> None:
        self.path = path
        self._content = workspace.read(path) if workspace.exists(path) else None
        self.text = "" if self._content is None else self._content.text
        """None if it is binary."""
        self.encoding = "utf-8" if self._content is None else self._content.encoding
        self.is_foreign = self._content is not None and MARKER not in (self.text or "")

    def edits_to_become(self, text: str | None) -> list[Edit]:
        """Return the edits that give it some text, or with None remove it."""
        if text is None:
            return [] if self._content is None else [Edit.remove(self.path, expect=self._content.version)]
        if text == self.text:
            return []
        expected = ABSENT if self._content is None else self._content.version
        return [Edit.write_text(self.path, text, expect=expected)]


def install_in_project(
    workspace: Workspace, adapter: Adapter, *, remove: bool, fixed_root: str | None, worktrees: bool
) -> Installed:
    """Add an agent's hooks to a project, or remove them, as one step that a plain undo passes over.

    With `worktrees`, it also adds the hooks that give the agent drafts in place of worktrees, or removes only those.
    """
    settings = _File(workspace, adapter.project_settings)
    edits = _hook_edits(adapter, settings, remove=remove, fixed_root=fixed_root, worktrees=worktrees)
    foreign_file = None
    if adapter.undo_command is not None and not (remove and worktrees):
        template, path, _ = adapter.undo_command
        file = _File(workspace, path)
        if file.is_foreign:
            foreign_file = path
        else:
            edits += file.edits_to_become(None if remove else _render(template, adapter))
    if not remove:
        write_launcher()
    if edits:
        label = f"{'uninstall' if remove else 'install'} {adapter.name}"
        workspace.apply(edits, author=SETUP_AUTHOR, label=label)
    return Installed(adapter.project_settings, bool(edits), foreign_file)


def install_for_user(adapter: Adapter, *, remove: bool, worktrees: bool) -> Installed:
    """Add an agent's hooks to the user's own settings, or remove them. The home directory gets no history."""
    settings_path = adapter.user_path(adapter.user_settings)
    if remove and not os.path.isdir(adapter.user_path()):
        return Installed(settings_path, False, None)
    with _opened(settings_path) as (workspace, file):
        edits = _hook_edits(adapter, file, remove=remove, fixed_root=None, worktrees=worktrees)
        if not remove:
            write_launcher()
        is_changed = bool(edits and workspace.apply(edits))
    if adapter.undo_command is None or (remove and worktrees):
        return Installed(settings_path, is_changed, None)

    template, _, name = adapter.undo_command
    with _opened(adapter.user_path(name)) as (workspace, file):
        if file.is_foreign:
            return Installed(settings_path, is_changed, adapter.user_path(name))
        edits = file.edits_to_become(None if remove else _render(template, adapter))
        is_changed |= bool(edits and workspace.apply(edits))
    return Installed(settings_path, is_changed, None)


@contextlib.contextmanager
def _opened(host_path: str) -> Iterator[tuple[Workspace, _File]]:
    """Open a file of the user's for an atomic edit. A link, as into a repository of dotfiles, is followed and kept."""
    real_path = os.path.realpath(host_path)
    directory = os.path.dirname(real_path)
    while not os.path.isdir(directory):
        directory = os.path.dirname(directory)
    try:
        with Workspace.open(directory, store=":memory:", gitignore=False) as workspace:
            yield workspace, _File(workspace, os.path.relpath(real_path, directory))
    except TreeholdError as error:
        raise TreeholdError(error.message, path=host_path, hint=error.hint) from None


def _hook_edits(
    adapter: Adapter, file: _File, *, remove: bool, fixed_root: str | None, worktrees: bool
) -> list[Edit]:
    """Return the edits of the file that holds an agent's hooks."""
    if is_plugin(adapter):
        if file.is_foreign and not remove:
            raise TreeholdError("treehold did not write this file, so it was left alone.", path=file.path)
        text = None if remove else _render(adapter.settings_format, adapter, fixed_root)
        return [] if file.is_foreign else file.edits_to_become(text)
    if remove:
        event_names = [*adapter.worktree_events, *(() if worktrees else adapter.event_kinds)]
        text = without_hooks(adapter, file.path, file.text, event_names)
    elif file.encoding is not None and file.encoding.startswith(("utf-16", "utf-32")):
        raise TreeholdError(
            f"it is in {file.encoding}, which agents do not read, and was left alone.",
            path=file.path,
            hint="Save it as UTF-8.",
        )
    else:
        text = with_hooks(adapter, file.path, file.text, fixed_root=fixed_root, worktrees=worktrees)
    return [] if text is None else file.edits_to_become(text)


def _render(template: str, adapter: Adapter, fixed_root: str | None = None) -> str:
    """Return a file of `templates/`, with the values put in for its `@NAME@` fields."""

    def read(name: str) -> str:
        return resources.files(__package__).joinpath("templates", name).read_text("utf-8")

    fields = {
        "@SEND@": read("send.js").rstrip(),
        "@MARKER@": MARKER,
        "@UNDO@": f"{PROGRAM} undo",
        "@UNDO_STRING@": json.dumps(f"{PROGRAM} undo"),
        "@MISSING_STRING@": json.dumps(MISSING_WARNING),
        "@HOOK_STRING@": json.dumps(hook_command(adapter, warns=False, fixed_root=fixed_root)),
    }
    text = read(template)
    for name, value in fields.items():
        text = text.replace(name, value)
    return text
