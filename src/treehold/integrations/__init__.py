"""Adapters for agent frameworks. Each module needs the extra of its name, such as `treehold[fsspec]`."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def _requires_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that says which extra to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This needs an extra. In a clone of treehold, run: pip install '.[{extra}]'"
        ) from error
