"""A remote in S3, Google Cloud Storage or Azure, through `obstore`, which reads each cloud's environment variables."""

import contextlib
import functools
import os
import re
import secrets
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from obstore import exceptions
from obstore.store import from_url

from treehold._errors import (
    DeniedError,
    InvalidArgumentError,
    NotFoundError,
    TreeholdError,
    UnavailableError,
    UnsupportedError,
)
from treehold._remote.files.backend import ListedFile, Version, damage_error
from treehold._remote.files.format import PROBE
from treehold._tracing import measure

if TYPE_CHECKING:
    from obstore import PutMode, UpdateVersion
    from obstore.store import RetryConfig

_RETRIES: "RetryConfig" = {
    "max_retries": 8,
    "retry_timeout": timedelta(minutes=3),
    "backoff": {"init_backoff": timedelta(milliseconds=100), "max_backoff": timedelta(seconds=5), "base": 2},
}
_MAX_CONDITIONAL_ATTEMPTS = 4
_NO_BUCKET = re.compile("NoSuchBucket|ContainerNotFound")
_DENIED = re.compile("401 Unauthorized|403 Forbidden")
_MAX_DETAIL_LENGTH = 400


class ObjectStoreBackend:
    """A `Backend` beneath a prefix of a bucket. obstore retries the requests that fail for a passing reason."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            # Any `client_options` would replace all those of the environment, such as AWS_ALLOW_HTTP.
            self._store = from_url(url, retry_config=_RETRIES)
        except (exceptions.BaseError, ValueError) as error:
            raise InvalidArgumentError(f"{url} cannot be used: {_detail(error)}") from error

    def read(self, path: str, limit: int) -> tuple[bytes, Version] | None:
        """Return a file's content and version, or None if it is missing."""
        with self._request():
            response = self._store.get(path)
            meta = response.meta
            if meta["size"] > limit:
                raise damage_error(f"{path} is too large")
            measure("bytes_received", meta["size"])
            return bytes(response.bytes()), (meta["e_tag"], meta["version"])
        return None

    def read_range(self, path: str, start: int, length: int) -> bytes | None:
        """Return up to `length` bytes of a file, or None if it is missing."""
        with self._request():
            measure("bytes_received", length)
            try:
                return bytes(self._store.get_range(path, start=start, length=length))
            except exceptions.GenericError as error:
                if "416 Range Not Satisfiable" not in str(error):
                    raise
                return b""
        return None

    def write(self, path: str, data: bytes) -> None:
        """Write a file."""
        with self._request(may_be_missing=False):
            measure("bytes_sent", len(data))
            self._store.put(path, data, use_multipart=False)

    def write_if(self, path: str, data: bytes, version: Version | None) -> bool:
        """Write a file if it still has this version, or with None if it is missing."""
        mode: PutMode = "create" if version is None else _condition(version)
        # obstore does not repeat a conditional write whose connection broke, and MinIO hangs up after each refusal.
        for _ in range(_MAX_CONDITIONAL_ATTEMPTS - 1):
            with contextlib.suppress(UnavailableError):
                return self._put(path, data, mode)
        return self._put(path, data, mode)

    def _put(self, path: str, data: bytes, mode: "PutMode") -> bool:
        refusals = (exceptions.AlreadyExistsError, exceptions.PreconditionError)
        with self._request(may_be_missing=False), contextlib.suppress(*refusals):
            measure("bytes_sent", len(data))
            self._store.put(path, data, mode=mode, use_multipart=False)
            return True
        return False

    def modified(self, path: str) -> float | None:
        """Return when a file was written, in whole seconds, or None if it is missing."""
        with self._request():
            return self._store.head(path)["last_modified"].timestamp()
        return None

    def list(self, directory: str) -> Iterator[ListedFile]:
        """Yield the files at any depth beneath a directory."""
        with self._request(may_be_missing=False):
            for batch in self._store.list(directory):
                for meta in batch:
                    yield ListedFile(meta["path"], meta["size"], meta["last_modified"].timestamp())

    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""
        with self._request():
            self._store.delete(path)

    def check_conditional_writes(self) -> None:
        """Raise `UnsupportedError` unless the server refuses two writes whose conditions are false."""
        with self._request(may_be_missing=False):
            stale = self._store.put(PROBE, secrets.token_bytes(16))
        self.write(PROBE, secrets.token_bytes(16))
        for version in (None, (stale["e_tag"], stale["version"])):
            if self.write_if(PROBE, secrets.token_bytes(16), version):
                raise UnsupportedError(
                    f"the server of {self.url} ignores conditional writes, so one push could overwrite another.",
                    hint="Use a server that honours If-Match and If-None-Match, or a directory.",
                )

    @contextlib.contextmanager
    def _request(self, *, may_be_missing: bool = True) -> Iterator[None]:
        """Translate obstore's errors. If the file is missing, and may be, end the block without an error."""
        if _first_user() != os.getpid():
            raise UnsupportedError(
                "this process was forked from one that had used an object store, and obstore would hang in it.",
                hint="Fork before the first push or clone, or start processes with multiprocessing's `spawn`.",
            )
        measure("requests", 1)
        try:
            yield
        except TreeholdError:
            raise
        except (exceptions.BaseError, OSError, ValueError) as error:
            is_missing = isinstance(error, FileNotFoundError) and not _NO_BUCKET.search(str(error))
            if not (is_missing and may_be_missing):
                raise self._translate(error) from error

    def _translate(self, error: Exception) -> TreeholdError:
        if _NO_BUCKET.search(str(error)):
            return NotFoundError(
                f"the bucket of {self.url} does not exist.",
                path=urlsplit(self.url).netloc,
                hint="Create it first. treehold makes no buckets.",
            )
        denials = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)
        if isinstance(error, denials) or _DENIED.search(str(error)):
            return DeniedError(
                f"access to {self.url} is denied.",
                hint=f"Check the credentials in the environment, and what they allow. {_detail(error)}",
            )
        if "BadScheme" in str(error):
            return InvalidArgumentError(
                f"the endpoint of {self.url} is not HTTPS.",
                hint="To allow plain HTTP, set AWS_ALLOW_HTTP=true, or the like for another cloud.",
            )
        return UnavailableError(
            f"{self.url} cannot be reached: {_detail(error)}",
            hint="Nothing is lost. Try again: what has been transferred is not sent twice.",
        )


@functools.cache
def _first_user() -> int:
    """Return the process that made the first request. obstore's threads are started then, and do not survive a fork."""
    return os.getpid()


def _condition(version: Version) -> "UpdateVersion":
    """Return a version in obstore's form, which must leave out the part that the server did not give."""
    e_tag, number = version
    condition: UpdateVersion = {} if e_tag is None else {"e_tag": e_tag}
    if number is not None:
        condition["version"] = number
    return condition


def _detail(error: Exception) -> str:
    """Return obstore's message, without the dump of Rust structures that follows it."""
    message = str(error).partition("\n\nDebug source:")[0]
    return " ".join(message.split())[:_MAX_DETAIL_LENGTH]
