"""A store's way to its remote. Every workspace makes one, so this imports the rest only once it is needed."""

import dataclasses
import functools
import time
from typing import TYPE_CHECKING

from treehold._errors import TreeholdError, UnavailableError
from treehold._store.database import Database
from treehold._store.store import Store
from treehold._store.tables.remote import RemoteTable

if TYPE_CHECKING:
    from treehold._remote.fetch import Fetcher
    from treehold._remote.files.backend import Backend
    from treehold._remote.files.connection import Connection
    from treehold._store.maintenance.verify import Verification

_MIN_SLOW_FAILURE_SECONDS = 1


class RemoteAccess:
    """Remembers the keys and the clients that an open workspace has used. No key is ever stored."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[str, str | None] = {}
        self._backends: dict[str, Backend] = {}
        self._fetcher: Fetcher | None = None
        # The last slow failure to fetch, and until when it answers for the remote.
        self._failure: tuple[UnavailableError, float] | None = None

    def connect(self, url: str, key: str | None, *, create: bool = False) -> "Connection":
        """Open a remote with a key: the one given, or the last that worked for it, or that of the environment."""
        from treehold._remote.files.connection import Connection, key_in_force, open_backend

        key = key_in_force(self._keys.get(url) if key is None else key)
        if url not in self._backends:
            self._backends[url] = open_backend(url)
        connection = Connection.open(self._backends[url], key, create=create)
        self._keys[url] = key
        self._failure = None
        return connection

    def fetcher(self, connection: "Connection") -> "Fetcher":
        """Return what fetches from the remote that the store's catalog is about, and use it for `fetch_missing`."""
        from treehold._remote.fetch import Fetcher

        self._fetcher = Fetcher(self._database, connection)
        return self._fetcher

    def fetch_missing(self, id: bytes) -> bool:
        """Store an object that a clone left on the remote. Return False if the remote is not known to have it.

        Raises:
            UnavailableError: The remote cannot be reached, or there is no key for it.
            CorruptStoreError: The remote has lost it.
        """
        table = RemoteTable(self._database)
        link = table.state().link
        if link is None or not table.locate([id]):
            return False
        from treehold._remote.old_content import fetching_old_content

        start = time.monotonic()
        failure = self._failure
        if failure is not None and start < failure[1]:
            raise UnavailableError(failure[0].message, hint=failure[0].hint)
        try:
            with fetching_old_content(link.url):
                fetcher = self._fetcher
                if fetcher is None or fetcher.connection.url != link.url:
                    fetcher = self.fetcher(self.connect(link.url, None))
                fetcher.fetch_or_follow(functools.partial(fetcher.fetch, [id]), link.name)
        except UnavailableError as error:
            # A log would otherwise sit through all the retries for each of its steps.
            duration = time.monotonic() - start
            if duration >= _MIN_SLOW_FAILURE_SECONDS:
                self._failure = (error, start + 2 * duration)
            raise
        return True

    def verify(self, store: Store) -> "Verification":
        """Verify the store. If it has left content on its remote, check that this is still there."""
        from treehold._store.maintenance.verify import verify

        link = store.remote.state().link
        if link is None:
            return verify(store)
        from treehold._remote.old_content import kept_objects

        problems: list[str] = []
        find_kept = functools.cache(lambda: kept_objects(self.connect(link.url, None), link.name))

        def is_kept(id: bytes) -> bool:
            if not problems:
                try:
                    return find_kept()(id)
                except TreeholdError as error:
                    problems.append(f"old content was left on the remote, and {error.message}")
            return True  # It is not known to be missing.

        result = verify(store, is_kept)
        return dataclasses.replace(result, problems=(*result.problems, *problems))
