"""A store's way to its remote. Every workspace makes one, so this imports the rest only once it is needed."""

import functools
from typing import TYPE_CHECKING

from treehold._store.database import Database
from treehold._store.tables.remote import RemoteTable

if TYPE_CHECKING:
    from treehold._remote.fetch import Fetcher
    from treehold._remote.files.backend import Backend
    from treehold._remote.files.connection import Connection


class RemoteAccess:
    """Remembers the keys and the clients that an open workspace has used. No key is ever stored."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._keys: dict[str, str | None] = {}
        self._backends: dict[str, Backend] = {}
        self._fetcher: Fetcher | None = None

    def connect(self, url: str, key: str | None, *, create: bool = False) -> "Connection":
        """Open a remote with a key: the one given, or the last that worked for it, or that of the environment."""
        from treehold._remote.files.connection import Connection, key_in_force, open_backend

        key = key_in_force(self._keys.get(url) if key is None else key)
        if url not in self._backends:
            self._backends[url] = open_backend(url)
        connection = Connection.open(self._backends[url], key, create=create)
        self._keys[url] = key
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
        from treehold._remote.fetch import fetching_old_content

        with fetching_old_content(link.url):
            fetcher = self._fetcher
            if fetcher is None or fetcher.connection.url != link.url:
                fetcher = self.fetcher(self.connect(link.url, None))
            fetcher.fetch_or_follow(functools.partial(fetcher.fetch, [id]), link.name)
        return True
