"""Telling the user what a step did to a repository, and which git commands put that back.

treehold never runs these commands. None of them writes a working file. A branch is moved back with `update-ref`
and its expected value, because `git reset --soft` would also discard, without a word, commits made since.
"""

import shlex
from collections.abc import Sequence

from treehold._git.changes import BRANCHES, TAGS, GitChanges, IndexChange, PathChange, RefChange, without
from treehold._git.repository import Head

_MAX_NAMES = 3
_SYMBOLIC = "ref: "
_SUBMODULE_MODE = "160000"


def describe(changes: GitChanges) -> str:
    """Return a clause such as "moved the branch main, dropped a stash and staged 2 files".

    It is empty if nothing changed. It also says where `commands_to_revert` is not exact.
    """
    clauses = []
    for prefix, noun, nouns in ((BRANCHES, "branch", "branches"), (TAGS, "tag", "tags")):
        for verb in ("created", "moved", "deleted"):
            names = [
                ref.name.removeprefix(prefix)
                for ref in changes.refs
                if ref.name.startswith(prefix) and _verb(ref) == verb
            ]
            if len(names) > _MAX_NAMES:
                clauses.append(f"{verb} {len(names)} {nouns}")
            elif names:
                clauses.append(f"{verb} the {noun if len(names) == 1 else nouns} {_series(names)}")
    if changes.head:
        clauses += _describe_head(*changes.head)

    made = len(without(changes.new_stashes, changes.old_stashes))
    dropped = len(without(changes.old_stashes, changes.new_stashes))
    for verb, count in (("made", made), ("dropped", dropped)):
        if count:
            clauses.append(f"{verb} a stash" if count == 1 else f"{verb} {count} stashes")
    if changes.old_stashes and not made and not dropped:
        clauses.append("reordered the stashes")

    if changes.index:
        clauses.append(_describe_index(changes.index, has_head_moved=changes.head is not None))
    for count, what in ((changes.refs_left_out, "branches or tags"), (changes.stashes_left_out, "stashes")):
        if count:
            clauses.append(f"changed more {what} than the commands put back ({count} more)")
    return _series(clauses)


def commands_to_revert(changes: GitChanges, directory: str) -> list[str]:
    """Return the POSIX shell commands that put HEAD, branches, tags, stashes and the index back.

    Run them in order, and stop at the first that fails. Those that move or delete a ref or drop a stash fail
    if it has changed since. git has no such check for the index, so its commands come last.

    Args:
        changes: What to revert.
        directory: The top of the repository's working tree, as seen from where the commands will be run.
    """
    git = "git" if directory == "." else f"git -C {shlex.quote(directory)}"
    commands = []
    old_head, new_head = changes.head or (Head("", ""), Head("", ""))
    # This comes first, while HEAD still leads to the commit that it is checked against. If HEAD is to end up
    # on a branch, it only serves to fail when commits were made on the detached HEAD since.
    if old_head.commit and not (old_head.branch and new_head.branch):
        expected = [new_head.commit] if new_head.commit else []
        commands.append(_command(git, "update-ref", "--no-deref", "HEAD", old_head.commit, *expected))
    # Deletions go first, since a branch `a/b` would be in the way of a branch `a`.
    for ref in sorted(changes.refs, key=lambda ref: bool(ref.old)):
        commands.append(_revert_ref(git, ref))
    if old_head.branch and old_head.branch != new_head.branch:
        commands.append(_command(git, "symbolic-ref", "HEAD", BRANCHES + old_head.branch))

    for stash in reversed(changes.new_stashes):
        # A stash can only be dropped by its position, which a later stash would have taken.
        is_on_top = f'test "$({git} rev-parse -q --verify refs/stash)" = {shlex.quote(stash.commit)}'
        commands.append(f"{is_on_top} && {git} stash drop")
    for stash in changes.old_stashes:
        commands.append(_command(git, "stash", "store", "-m", stash.message, stash.commit))

    if changes.index:
        commands += _revert_index(git, changes.index)
    return commands


def _verb(ref: RefChange) -> str:
    if not ref.old:
        return "created"
    return "moved" if ref.new else "deleted"


def _describe_head(old: Head, new: Head) -> list[str]:
    if old.branch == new.branch:
        return [] if old.branch else ["moved the detached HEAD"]
    if not new.branch:
        return [f"detached HEAD from {old.branch}"]
    return [f"switched from {old.branch or 'a detached HEAD'} to {new.branch}"]


def _describe_index(index: IndexChange, *, has_head_moved: bool) -> str:
    files = "1 file" if index.count == 1 else f"{index.count} files"
    if not index.paths:
        source = "as it was" if index.tree else "to the old HEAD, which also unstages what was staged before"
        return f"changed what is staged for {files} (the commands reset the whole index {source})"
    # Without reading HEAD's tree, staging can only be told from unstaging if the index was clean or the path new.
    is_staging = all(change.new and (index.tree or not change.old) for change in index.paths)
    if is_staging and not has_head_moved:
        return f"staged {files}"
    return f"changed what is staged for {files}"


def _series(items: Sequence[str]) -> str:
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def _revert_ref(git: str, ref: RefChange) -> str:
    if ref.old.startswith(_SYMBOLIC):
        return _command(git, "symbolic-ref", ref.name, ref.old.removeprefix(_SYMBOLIC))
    if ref.new.startswith(_SYMBOLIC):
        if ref.old:
            return _command(git, "update-ref", "--no-deref", ref.name, ref.old)
        return _command(git, "symbolic-ref", "--delete", ref.name)
    if not ref.old:
        return _command(git, "update-ref", "-d", ref.name, ref.new)
    short_name = ref.name.split("/", 2)[2]
    # `git branch` and `git tag` refuse some names that a ref can have, or take them for something else.
    if ref.new or short_name.startswith("-") or short_name in ("HEAD", "@"):
        return _command(git, "update-ref", ref.name, ref.old, ref.new)
    if ref.name.startswith(BRANCHES):
        return _command(git, "branch", short_name, ref.old)
    return _command(git, "tag", "--no-sign", short_name, ref.old)


def _revert_index(git: str, index: IndexChange) -> list[str]:
    if not index.paths:
        source = index.tree or index.commit
        if not source:
            return [_command(git, "read-tree", "--empty")]
        return [_command(git, "reset", "-q", source, "--", ".")]
    if all(_is_ordinary(change) for change in index.paths):
        pathspecs = [_pathspec(change.path) for change in index.paths]
        if index.tree:
            return [_command(git, "restore", "--staged", f"--source={index.tree}", "--", *pathspecs)]
        if not any(change.old for change in index.paths):
            return [_command(git, "rm", "--cached", "-f", "--", *pathspecs)]
    return _rewrite_entries(git, index.paths)


def _is_ordinary(change: PathChange) -> bool:
    """Return whether `git restore` and `git rm` treat this path like any other."""
    entries = change.old + change.new
    return not change.skip_worktree and not any(
        entry.stage or entry.intent_to_add or entry.mode == _SUBMODULE_MODE for entry in entries
    )


def _rewrite_entries(git: str, changes: Sequence[PathChange]) -> list[str]:
    """Return the commands that write the old entries into the index one by one."""
    removed = []
    merged = []
    unmerged = []
    intended = []
    for change in changes:
        is_replaceable = any(not entry.stage and not entry.intent_to_add for entry in change.old)
        if change.new and not is_replaceable:
            removed.append(change.path)
        for entry in change.old:
            if entry.intent_to_add:
                intended.append(_pathspec(change.path))
            elif entry.stage:
                unmerged += [f"{entry.mode} {entry.object_id} {entry.stage}", change.path]
            else:
                merged += ["--cacheinfo", f"{entry.mode},{entry.object_id},{change.path}"]
    skipped = [change.path for change in changes if change.skip_worktree]

    commands = []
    if removed:
        commands.append(_command(git, "update-index", "--force-remove", "--", *removed))
    if merged:
        commands.append(_command(git, "update-index", "--add", *merged))
    if unmerged:
        entries = _command("printf", r"%s\t%s\000", *unmerged)
        commands.append(f"{entries} | {git} update-index -z --index-info")
    if skipped:
        commands.append(_command(git, "update-index", "--skip-worktree", "--", *skipped))
    if intended:
        # This is last because it alone needs the working file to exist.
        commands.append(_command(git, "add", "--intent-to-add", "-f", "--", *intended))
    return commands


def _pathspec(path: str) -> str:
    """Return a pathspec that matches only this path."""
    is_special = path.startswith(":") or any(character in path for character in "*?[\\")
    return f":(literal){path}" if is_special else path


def _command(program: str, *arguments: str) -> str:
    return f"{program} {shlex.join(arguments)}"
