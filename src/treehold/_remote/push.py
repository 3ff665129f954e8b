"""Pushing a workspace: packs, then indexes, then the manifest, and last the pointer."""

import contextlib
import itertools
import time
from dataclasses import dataclass

import msgspec

from treehold._context.context import Context
from treehold._disk.progress import ProgressMeter
from treehold._errors import ConflictError, InvalidArgumentError, NotPermittedError
from treehold._objects.diff import diff_trees, omissions
from treehold._objects.entry import Entry
from treehold._paths.names import PathArgument, beneath_host
from treehold._remote.access import RemoteAccess
from treehold._remote.drafts import scan_checkouts
from treehold._remote.fetch import Fetcher, add_to_catalog
from treehold._remote.files.connection import Connection, Name, diverged_error, full_url, retry_if_overtaken
from treehold._remote.files.format import (
    NO_OBJECT,
    Block,
    BlockKind,
    Index,
    Manifest,
    Pack,
    Pointer,
    Table,
    check_name,
    new_token,
)
from treehold._remote.files.packs import PackWriter, pack_path
from treehold._remote.idle import is_idle
from treehold._remote.ignored import IgnoredPaths
from treehold._remote.link import (
    DEFAULT_NAME,
    REMOTE_LOCK,
    fetch_everything,
    has_new_history,
    manifest_of,
    pointer_of,
    save_link,
)
from treehold._remote.old_content import LostContentError
from treehold._remote.pages import FrozenPages, PageChanges
from treehold._remote.projection import RowProjector
from treehold._remote.results import Pushed
from treehold._remote.rows import WorkspaceState, decode_state
from treehold._remote.undone_rules import check_nothing_is_exposed
from treehold._remote.upload import Uploader
from treehold._results.skipped import Reason, Skipped, as_skipped
from treehold._store import schema
from treehold._store.codec import pack
from treehold._store.store import Store
from treehold._store.tables.remote import UNPUBLISHED, BlockPlace, Upload
from treehold._store.tables.state import MountState

_MAX_UNANSWERED_REVISIONS = 100


@dataclass(frozen=True)
class _Basis:
    """The packs that a push builds on."""

    index: Index
    edition: int
    """The edition of the catalog that lists them."""
    source: Name | None
    """The name that they belong to, if it is not the one that is pushed to."""
    is_link: bool
    """Whether they are those of the store's link, so that only the rows which have changed since need be read."""


@dataclass(frozen=True)
class _Sent:
    """What a push has uploaded, and has yet to publish."""

    tree: Entry
    tables: dict[str, Table]
    page_changes: PageChanges
    packs: list[Pack]
    projections: dict[bytes, Entry]
    exposed_paths: list[str]
    """The ignored paths that an earlier push has sent."""
    lost_objects: int


def push(
    context: Context,
    access: RemoteAccess,
    url: PathArgument | None,
    name: str | None,
    key: str | None,
    *,
    overwrite: bool,
) -> Pushed:
    """Make a name on a remote stand for the workspace as it is now."""
    if not context.authorizer.policy.allows_everything:
        raise NotPermittedError(
            "a push sends every file, whatever the permission rules say.",
            hint="Push from a handle without rules.",
        )
    store = context.store
    with store.locks.hold(REMOTE_LOCK):
        link = store.remote.state().link
        if url is None and link is None:
            raise InvalidArgumentError("this workspace has no remote yet.", hint="Give the URL of one.")
        full = link.url if url is None and link is not None else full_url(url or "")
        if name is None:
            name = link.name if link is not None and link.url == full else DEFAULT_NAME
        check_name(name)
        check_is_outside(context, full)
        scan_checkouts(context)

        def attempt() -> Pushed:
            connection = access.connect(full, key, create=url is not None)
            return _Push(context, access, connection, name).run(overwrite=overwrite)

        return retry_if_overtaken(attempt)


def check_is_outside(context: Context, url: str) -> None:
    """Raise if a remote is a directory inside the workspace, which would then hold itself."""
    if any(beneath_host(url, host) is not None for host in context.layout.hosts):
        raise InvalidArgumentError(
            f"the remote {url} is inside the workspace.", hint="Choose a directory outside it."
        )


class _Push:
    """One attempt to push. The store's remote lock must be held."""

    def __init__(self, context: Context, access: RemoteAccess, connection: Connection, name: str) -> None:
        self._context = context
        self._store = context.store
        self._access = access
        self._connection = connection
        self._target = connection.read_name(name)
        state = self._store.remote.state()
        remote_id = connection.config.id
        self._old_link = state.link
        self._link = state.link if state.link is not None and state.link.remote_id == remote_id else None
        self._upload = (
            state.upload if state.upload is not None and state.upload.remote_id == remote_id else None
        )

    def run(self, *, overwrite: bool) -> Pushed:
        """Push, or raise `OvertakenError` to be tried again."""
        is_continued = self._target.exists and self._target.pointer.revision in self._own_revisions()
        if self._target.exists and not (is_continued or overwrite):
            raise self._conflict()
        if self._link is None:
            self._begin_with_this_remote()
        elif self._link.url != self._connection.url:
            # The remote has moved, and old content must be fetched from where it is now.
            self._link = msgspec.structs.replace(self._link, url=self._connection.url)
            self._store.remote.update(link=self._link)
        resumed = self._resume_upload()
        basis = self._choose_basis()
        is_encrypted = self._connection.sealer.is_encrypted
        # Garbage collection gives a name other packs, but leaves it the same tree and history.
        link = self._link
        is_at_link = link is not None and self._target.pointer.revision == pointer_of(link).revision
        if not (basis.is_link or (self._target.exists and is_at_link)):
            link = None

        with contextlib.ExitStack() as cleanup:
            with self._context.snapshotter.locked_snapshot(complete=True) as now:
                self._context.resources.record_data()
                cleanup.enter_context(self._store.gc_lock(shared=True))
                local = self._store.state.get()
                pages = None
                if link is None or not is_idle(self._store, link, local.latest, is_encrypted=is_encrypted):
                    pages = FrozenPages(self._store, everything=not basis.is_link)
                    cleanup.callback(pages.close)
            sent = self._send(basis, local, pages)

            # A clone has no `.git` until somebody attaches one, but its files still come from those commits.
            old_heads = (
                {} if self._old_link is None else decode_state(manifest_of(self._old_link).state).heads
            )
            state = WorkspaceState(
                sent.tree,
                old_heads | now.heads,
                local.options,
                local.protection,
                local.dropped,
                bool(local.gc_count),
            )
            if pages is None and link is not None:
                known = decode_state(manifest_of(link).state)
                state = msgspec.structs.replace(state, dropped=known.dropped, is_compacted=known.is_compacted)
            manifest = Manifest(schema.FORMAT, pack(state), sent.tables, basis.index)
            is_unchanged = link is not None and manifest == msgspec.structs.replace(
                manifest_of(link), index=basis.index
            )
            if is_unchanged and is_continued and not (sent.packs or resumed):
                pointer = self._target.pointer
            else:
                manifest, pointer = self._publish(manifest, basis, [*resumed, *sent.packs], is_continued)

            with self._store.transaction(durable=True):
                for new_pack in sent.packs:
                    add_to_catalog(self._store.remote, basis.edition, _part_of(new_pack, is_content=False))
                self._store.remote.keep_editions(basis.edition, [UNPUBLISHED])
                self._store.remote.add_projections(sent.projections, is_encrypted=is_encrypted)
                if pages is not None:
                    self._store.remote.set_pages(sent.page_changes, replace_all=not basis.is_link)
                    self._store.history_rows.forget_changes(pages.log_position)
                save_link(self._store, self._connection, self._target.name, pointer, manifest, basis.edition)
            return Pushed(
                url=self._connection.url,
                name=self._target.name,
                changed=pointer != self._target.pointer,
                encrypted=is_encrypted,
                objects=sum(len(block.sizes) for new_pack in sent.packs for block in new_pack.blocks),
                bytes=sum(new_pack.size for new_pack in sent.packs),
                skipped=_skipped(self._store, local.latest, sent.tree, is_older=pages is None),
                sent_earlier=tuple(sent.exposed_paths),
                lost_objects=sent.lost_objects,
            )

    def _send(self, basis: _Basis, local: MountState, pages: FrozenPages | None) -> _Sent:
        """Upload the tree and some pages. With none, the tree and the history stay as the link has them."""
        link = self._link
        files = None if basis.is_link or local.latest.totals is None else local.latest.totals[0]
        meter = ProgressMeter(self._context.resources.progress, "uploading", files)
        is_encrypted = self._connection.sealer.is_encrypted
        ignored = None if is_encrypted else IgnoredPaths(self._context, local.latest)
        page_changes: PageChanges = {}
        with PackWriter(self._connection, self._note_upload) as writer:
            uploader = Uploader(self._store, writer, basis.edition, meter, is_encrypted=is_encrypted)
            if not is_encrypted:
                check_nothing_is_exposed(self._context, uploader, link, local.latest)
            if pages is None and link is not None:
                tree = link.tree
            else:
                tree = uploader.add_entry(local.latest, may_be_lost=False)
            uploader.store_projections()
            exposed_paths = []
            if ignored is not None and link is not None:
                has_new_options = local.options != decode_state(manifest_of(link).state).options
                exposed_paths = ignored.sent_earlier(
                    uploader, link.tree, tree, has_new_options=has_new_options
                )
            if pages is not None:
                tables, page_changes = pages.upload(uploader, RowProjector(uploader, ignored))
                uploader.store_projections()
            else:
                assert link is not None
                tables = manifest_of(link).tables
        meter.finish()
        return _Sent(
            tree, tables, page_changes, writer.packs, uploader.projections, exposed_paths, len(uploader.lost)
        )

    def _own_revisions(self) -> set[str]:
        """Return the revisions that this workspace's history is known to continue."""
        revisions = set(() if self._upload is None else self._upload.revisions)
        if self._link is not None:
            revisions |= {pointer_of(self._link).revision, *self._link.earlier_revisions.values()}
        return revisions

    def _conflict(self) -> ConflictError:
        url = self._connection.url
        name = self._target.name
        if self._link is None or pointer_of(self._link).lineage != self._target.pointer.lineage:
            return diverged_error(url, name, "that name belongs to another history")
        if has_new_history(self._store, self._link):
            return diverged_error(url, name, "each has history that the other lacks")
        return ConflictError(
            f"{name} on {url} has been pushed to since this workspace last had it. Nothing was changed.",
            hint="Pull first, which keeps your edits. Or push under a new name, with --name NEW or name=.",
        )

    def _begin_with_this_remote(self) -> None:
        """Test the server, and stop depending on another remote, because the catalog is about only one."""
        self._connection.backend.check_conditional_writes()
        if self._old_link is not None:
            with contextlib.suppress(LostContentError):  # The upload fetches the rest, and leaves that out.
                fetch_everything(self._context, self._access, self._old_link)

    def _resume_upload(self) -> list[Pack]:
        """Return the packs that an unfinished push has left, without those that garbage collection may delete."""
        table = self._store.remote
        config = self._connection.config
        if self._upload is None:
            table.drop_unpublished()
        packs = _unpublished_packs(self._store)
        if self._upload is not None and self._upload.epoch != config.epoch:
            doubtful = self._connection.doubtful_files([pack_path(each.name) for each in packs], config)
            for each in packs:
                if pack_path(each.name) in doubtful:
                    table.drop_unpublished(each.name)
            packs = [each for each in packs if pack_path(each.name) not in doubtful]
        self._upload = Upload(config.id, config.epoch, () if self._upload is None else self._upload.revisions)
        return packs

    def _note_upload(self, uploaded: Pack) -> None:
        """Remember a pack's content for a later attempt. Its trees and lists may need packs that never arrive."""
        with self._store.transaction():
            self._store.remote.update(upload=self._upload)
            add_to_catalog(self._store.remote, UNPUBLISHED, _part_of(uploaded, is_content=True))

    def _choose_basis(self) -> _Basis:
        """Build on the name's own packs or, for a new name, on those of the name that this workspace came from."""
        link = self._link
        owner = self._target
        source = None
        if not owner.exists and link is not None and link.name != owner.name:
            owner = source = self._connection.read_name(link.name)
        if not owner.exists:
            return _Basis(Index(), self._store.remote.new_edition(), None, is_link=False)
        if link is not None:
            known = pointer_of(link)
            is_at_link = source is not None or owner.pointer.revision == known.revision
            if is_at_link and owner.pointer.layout == known.layout:
                return _Basis(manifest_of(link).index, link.edition, source, is_link=True)
        index = self._connection.read_manifest(owner.pointer.manifest).index
        edition = Fetcher(self._store.database, self._connection).load_catalog(index)
        return _Basis(index, edition, source, is_link=False)

    def _publish(
        self, manifest: Manifest, basis: _Basis, packs: list[Pack], is_continued: bool
    ) -> tuple[Manifest, Pointer]:
        index, index_paths = self._connection.extend_index(basis.index, packs)
        manifest = msgspec.structs.replace(manifest, index=index)
        old = self._target.pointer
        pointer = Pointer(
            generation=0,
            lineage=old.lineage if is_continued else new_token(),
            revision=new_token(),
            layout=old.layout if self._target.exists else new_token(),
            time=time.time(),
        )
        # If the answer is lost, or this process dies, the next push must know the revision for its own.
        assert self._upload is not None
        revisions = (*self._upload.revisions[-_MAX_UNANSWERED_REVISIONS:], pointer.revision)
        self._store.remote.update(upload=msgspec.structs.replace(self._upload, revisions=revisions))
        new_files = [*(pack_path(each.name) for each in packs), *index_paths]
        pointer = self._connection.publish(
            self._target, manifest, pointer, new_files=new_files, source=basis.source
        )
        return manifest, pointer


def _part_of(whole: Pack, *, is_content: bool) -> Pack:
    """Return the listing of a pack's blocks of content, or of its other blocks."""
    blocks = [block for block in whole.blocks if (block.kind is BlockKind.CONTENT) == is_content]
    return Pack(whole.name, whole.size, blocks)


def _unpublished_packs(store: Store) -> list[Pack]:
    """Rebuild from the catalog the listings of the packs that unfinished pushes have uploaded."""
    blocks: dict[str, list[Block]] = {}
    place: BlockPlace
    for place, group in itertools.groupby(store.remote.unpublished_objects(), lambda item: item[1].block):
        ids = []
        sizes = []
        end = 0
        for id, (_, offset, size) in group:
            if offset > end:
                ids.append(NO_OBJECT)
                sizes.append(offset - end)
            ids.append(id)
            sizes.append(size)
            end = offset + size
        block = Block(BlockKind(place.kind), place.start, place.length, b"".join(ids), sizes)
        blocks.setdefault(place.pack, []).append(block)
    return [Pack(name, listed[-1].start + listed[-1].length, listed) for name, listed in blocks.items()]


def _skipped(store: Store, local: Entry, pushed: Entry, *, is_older: bool) -> tuple[Skipped, ...]:
    """Return what a push left out. What the local tree has saved all the same counts as kept aside.

    If the pushed tree `is_older` than the local one, they differ only in what is left out.
    """
    omitted = dict(omissions(store.trees, pushed))
    for path, _, now in diff_trees(store.trees, pushed, local) if is_older else ():
        omitted.pop(path, None)
        if now is not None and now.exclusion is not None and not now.is_internal:
            omitted[path] = now.exclusion
    reasons = {}
    for path, exclusion in omitted.items():
        entry = store.trees.lookup(local, path)
        reasons[path] = Reason.KEPT_ASIDE if entry is not None and entry.id else Reason(exclusion)
    return as_skipped(reasons)
