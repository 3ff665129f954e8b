"""Adapters for agent frameworks. Each module needs the extra of its name."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This needs an extra: pip install 'treehold[{extra}]'") from error
