"""Telling a host what treehold does: lines in the `treehold` logger, and OpenTelemetry spans.

Nobody can be listening to a library that has not been imported, so this module is never the first to import
`logging` or `opentelemetry`. Nothing here may be given the content of a file. That rules out labels, patterns and the
messages of errors, which can quote it.
"""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeVar, cast

from treehold._errors import TreeholdError

if TYPE_CHECKING:
    import logging

    from opentelemetry.trace import Span, Tracer

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Attributes = Mapping[str, str | None]
Measure = Literal[
    "lock_wait_seconds",
    "bytes_read",
    "bytes_written",
    "bytes_stored",
    "bytes_sent",
    "bytes_received",
    "requests",
]

_NAME = "treehold"
_DEBUG = 10
"""The value of `logging.DEBUG`."""


class Traceable(Protocol):
    """An object whose methods can be `traced`."""

    def _trace_attributes(self) -> Attributes:
        """Return what tells this object's operations from those of others. Values of None are left out."""


class _Totals:
    """What one operation has measured so far, in any of its threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.amounts: dict[str, float] = {"lock_wait_seconds": 0.0}


_open_totals: ContextVar[tuple[_Totals, ...]] = ContextVar("treehold_totals", default=())


def traced(method: F) -> F:
    """Make each call of a `Traceable` object's method an `operation` with the method's name."""

    @functools.wraps(method)
    def call(self: Traceable, /, *arguments: Any, **keywords: Any) -> Any:
        if not _is_anybody_listening():
            return method(self, *arguments, **keywords)
        with operation(method.__name__, self._trace_attributes()):
            return method(self, *arguments, **keywords)

    return cast(F, call)


@contextlib.contextmanager
def operation(name: str, attributes: Attributes) -> Iterator[None]:
    """Report a `with` block as a span and as a debug line, with its duration and all that it `measure`s."""
    if not _is_anybody_listening():
        yield
        return
    details: dict[str, Any] = {key: _as_utf8(value) for key, value in attributes.items() if value is not None}
    totals = _Totals()
    token = _open_totals.set((*_open_totals.get(), totals))
    started_at = time.perf_counter()
    failure = None
    with _span(name) as span:
        try:
            yield
        except BaseException as error:
            failure = _failure_name(error)
            raise
        finally:
            _open_totals.reset(token)
            with totals.lock:
                details |= totals.amounts
            if span is not None:
                _describe_span(span, details, failure)
            _log_operation(name, time.perf_counter() - started_at, details, failure)


def measure(name: Measure, amount: float) -> None:
    """Add to a total of each operation that this code runs inside.

    A thread that works for an operation must be started through `in_context`.
    """
    for totals in _open_totals.get():
        with totals.lock:
            totals.amounts[name] = totals.amounts.get(name, 0) + amount


@contextlib.contextmanager
def measuring_lock_wait() -> Iterator[None]:
    """Count a `with` block as time spent waiting for a lock."""
    started_at = time.perf_counter()
    try:
        yield
    finally:
        measure("lock_wait_seconds", time.perf_counter() - started_at)


def in_context(function: Callable[P, T]) -> Callable[P, T]:
    """Return a function for another thread to call, whose measures count for the caller's operations."""
    open_totals = _open_totals.get()

    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        token = _open_totals.set(open_totals)
        try:
            return function(*arguments, **keywords)
        finally:
            _open_totals.reset(token)

    return call


def warn(message: str, *arguments: object) -> None:
    """Log a warning, about something that no caller is there to be told."""
    if "logging" in sys.modules:
        _logger().warning(message, *arguments)


def _is_anybody_listening() -> bool:
    return "opentelemetry.trace" in sys.modules or (
        "logging" in sys.modules and _logger().isEnabledFor(_DEBUG)
    )


@functools.cache
def _logger() -> "logging.Logger":
    import logging

    logger = logging.getLogger(_NAME)
    logger.addHandler(logging.NullHandler())  # Otherwise warnings are printed, if logging is not configured.
    return logger


def _log_operation(name: str, seconds: float, details: Mapping[str, Any], failure: str | None) -> None:
    if "logging" not in sys.modules or not _logger().isEnabledFor(_DEBUG):
        return
    outcome = "took" if failure is None else f"failed ({failure}) after"
    words = [
        f"{key}={round(value, 4) if isinstance(value, float) else value!r}" for key, value in details.items()
    ]
    _logger().debug("%s %s %.1f ms: %s", name, outcome, seconds * 1000, " ".join(words))


@functools.cache
def _tracer() -> "Tracer":
    from opentelemetry import trace

    # Until a provider is set, this stands in for the tracer that it will give.
    return trace.get_tracer(_NAME)


def _span(name: str) -> "contextlib.AbstractContextManager[Span | None]":
    if "opentelemetry.trace" not in sys.modules:
        return contextlib.nullcontext()
    return _tracer().start_as_current_span(
        f"{_NAME}.{name}", record_exception=False, set_status_on_exception=False
    )


def _describe_span(span: "Span", details: Mapping[str, Any], failure: str | None) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes({f"{_NAME}.{key}": value for key, value in details.items()})
    if failure is not None:
        span.set_attribute("error.type", failure)
        span.set_status(StatusCode.ERROR)


def _failure_name(error: BaseException) -> str:
    return error.code if isinstance(error, TreeholdError) else type(error).__name__


def _as_utf8(text: str) -> str:
    """Escape the bytes of a name that is not UTF-8, which an exporter could not send."""
    return text.encode("utf-8", "backslashreplace").decode()
