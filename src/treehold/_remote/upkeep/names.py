"""Listing, forking and deleting the workspaces of a remote."""

from datetime import UTC, datetime

import msgspec

from treehold._errors import ExistsError
from treehold._remote.files.connection import Connection, retry_if_overtaken
from treehold._remote.files.format import Manifest, Pointer, new_token
from treehold._remote.files.transfers import in_parallel
from treehold._remote.results import RemoteRepository, RemoteWorkspace
from treehold._remote.rows import decode_state


def list_workspaces(connection: Connection) -> list[RemoteWorkspace]:
    """Return the workspaces, in order of name."""

    def attempt(name: str) -> RemoteWorkspace | None:
        found = connection.read_name(name)
        if not found.exists:
            return None
        return _describe(name, found.pointer, connection.read_manifest(found.pointer.manifest))

    described = in_parallel(lambda name: retry_if_overtaken(lambda: attempt(name)), connection.names())
    return [workspace for workspace in described if workspace is not None]


def describe_workspace(connection: Connection, name: str) -> RemoteWorkspace:
    """Return one workspace."""

    def attempt() -> RemoteWorkspace:
        pointer = connection.existing_name(name).pointer
        return _describe(name, pointer, connection.read_manifest(pointer.manifest))

    return retry_if_overtaken(attempt)


def fork(connection: Connection, source_name: str, name: str) -> RemoteWorkspace:
    """Make a new name for what another stands for. Only a manifest and a pointer are written."""

    def attempt() -> RemoteWorkspace:
        source = connection.existing_name(source_name)
        target = connection.read_name(name)
        if target.exists:
            raise ExistsError(f"{connection.url} has a workspace named {name} already.")
        manifest = connection.read_manifest(source.pointer.manifest)
        pointer = msgspec.structs.replace(source.pointer, lineage=new_token(), layout=new_token())
        pointer = connection.publish(target, manifest, pointer, new_files=(), source=source)
        return _describe(name, pointer, manifest)

    connection.backend.check_conditional_writes()
    return retry_if_overtaken(attempt)


def delete(connection: Connection, name: str) -> None:
    """Make a name stand for nothing. Its pointer stays, so that its generations never start again."""
    connection.backend.check_conditional_writes()
    retry_if_overtaken(lambda: connection.move_pointer(connection.existing_name(name), Pointer(generation=0)))


def _describe(name: str, pointer: Pointer, manifest: Manifest) -> RemoteWorkspace:
    state = decode_state(manifest.state)
    files, _, _ = state.tree.totals or (0, 0, 0)
    repositories = [
        RemoteRepository(path, head.branch or None, head.commit or None)
        for path, head in sorted(state.heads.items())
    ]
    return RemoteWorkspace(
        name, datetime.fromtimestamp(pointer.time, UTC), files, state.tree.size, tuple(repositories)
    )
