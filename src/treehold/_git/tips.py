"""Listing the commits by which a repository's work is reached: its branches, tags, stashes and detached HEADs."""

import re
from typing import NamedTuple

from treehold._git import listings
from treehold._git.repository import Directory, Repository, read_ref

STASH = "stash"
DETACHED = "detached"

_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MADE_COMMIT = re.compile(
    rb"(?m)^[0-9a-f]+ ([0-9a-f]+) [^\t\n]*\t(?:commit|cherry-pick|revert|merge|rebase|am)"
)
_LEFT_COMMIT = re.compile(rb"\tcheckout: moving from ([0-9a-f]{40,64}) to ")


class Tip(NamedTuple):
    """An object that no other tip is known to lead to."""

    name: str
    """The full name of a branch or a tag, or else `STASH` or `DETACHED`."""
    id: str


def read_tips(repository: Repository) -> list[Tip]:
    """Return the tips of a repository, with the newest stash before the others. Damage raises `formats.DAMAGE`."""
    packed, loose, stashes = (
        [listings.split_record(record) for record in listings.records(source.read())]
        for source in listings.ref_sources(repository)
    )
    tips = [Tip(name, id) for name, id in sorted((dict(packed) | dict(loose)).items())]
    tips += [Tip(STASH, id) for _, id in reversed(stashes)]

    common = repository.common_directory
    linked = repository.linked_git_directories()
    named = {tip.id for tip in tips}
    for directory in [common, *linked]:
        for id in [read_ref(directory, b"HEAD").decode(errors="replace"), *abandoned_commits(directory)]:
            if id not in named:
                named.add(id)
                tips.append(Tip(DETACHED, id))
    return [tip for tip in tips if _OBJECT_ID.fullmatch(tip.id)]


def abandoned_commits(git_directory: Directory) -> list[str]:
    """Return the commits that were made on a detached HEAD and then switched away from, by the reflog."""
    log = git_directory.read("logs/HEAD")
    left = set(_LEFT_COMMIT.findall(log))
    return sorted(id.decode() for id in left.intersection(_MADE_COMMIT.findall(log))) if left else []
