"""The side of a handover that the user starts. Its imports are most of its time, so it has next to none."""

import marshal
import os
import sys

from treehold._cli import exit_status
from treehold._cli.handover import protocol
from treehold._posix.sockets import Connection, connect
from treehold._store.location import likely_stores

_READING_COMMANDS = ("status", "log", "diff", "grep")
"""Running one of these a second time does no harm."""
_COMMANDS = (*_READING_COMMANDS, "checkpoint")
_OWN_OPTIONS = {"--verbose", "--accept-root", "--help", "-h"}
"""With one of these, the command is not handed over."""

_READY_SECONDS = 0.25
"""How long to wait for a runner that is busy or stuck. It is about what doing the work here costs."""
_READING_SILENCE_SECONDS = 3.0
_WRITING_SILENCE_SECONDS = 60.0
"""A command that writes cannot be run again, so it is given the time that a very slow disk may need."""

_Output = list[tuple[str, bytes]]


def hand_over(directory: str | None, arguments: list[str]) -> int | None:
    """Have a watcher run a command, and print its output.

    Args:
        directory: The argument of `-C`, if there was one.
        arguments: The command's name, and what follows it.

    Returns:
        The exit status, or None if nothing has been printed and the caller must run the command.
    """
    if not arguments or arguments[0] not in _COMMANDS or not _OWN_OPTIONS.isdisjoint(arguments):
        return None
    if None in (sys.stdin, sys.stdout, sys.stderr):
        return None
    try:
        return _run_in_runner(directory, arguments)
    except KeyboardInterrupt:
        # The runner stops when it finds that this process has gone.
        print("\ntreehold: interrupted.", file=sys.stderr)
        return exit_status.INTERRUPTED


def _run_in_runner(directory: str | None, arguments: list[str]) -> int | None:
    try:
        socket_path = _find_socket(directory or ".")
        if socket_path is None:
            return None
        request = marshal.dumps(_request(directory, arguments))
        connection = connect(socket_path, timeout=_READY_SECONDS)
    except OSError:
        return None

    only_reads = arguments[0] in _READING_COMMANDS
    with connection:
        if not _is_accepted(connection, request):
            return None
        connection.set_timeout(_READING_SILENCE_SECONDS if only_reads else _WRITING_SILENCE_SECONDS)
        try:
            result = _start_and_wait(connection)
        except OSError:
            return None if only_reads else _report_lost_command(arguments)
    return _print_result(*marshal.loads(result))


def _find_socket(start: str) -> str | None:
    """Return the socket of the nearest watched directory. The runner checks that this is the command's root."""
    directory = os.path.realpath(start)
    while True:
        for store in likely_stores(directory):
            path = os.path.join(store, protocol.SOCKET_NAME)
            if os.path.exists(path):
                return path
        if directory == "/":
            return None
        directory = os.path.dirname(directory)


def _request(directory: str | None, arguments: list[str]) -> dict[str, object]:
    """Return the fields of `runner.Request`."""
    return {
        "directory": directory,
        "arguments": arguments,
        "cwd": os.getcwd(),
        "directory_id": protocol.directory_id(directory or "."),
        "environment": dict(os.environ),
        "stdout": (sys.stdout.isatty(), sys.stdout.encoding),
        "stderr": (sys.stderr.isatty(), sys.stderr.encoding),
        "has_keyboard": sys.stdin.isatty(),
        "screen_size": tuple(os.get_terminal_size()) if sys.stdout.isatty() else (0, 0),
    }


def _is_accepted(connection: Connection, request: bytes) -> bool:
    try:
        connection.send_frame(protocol.identity())
        connection.send_frame(request)
        return connection.receive_frame() == protocol.READY
    except OSError:
        return False


def _start_and_wait(connection: Connection) -> bytes:
    connection.send_frame(protocol.GO)
    while True:
        message = connection.receive_frame()
        if message != protocol.WORKING:
            return message


def _report_lost_command(arguments: list[str]) -> int:
    from treehold import UnavailableError
    from treehold._cli.main import report_error

    error = UnavailableError(
        f"the watcher stopped answering during `{arguments[0]}`, which may or may not have been done.",
        hint="`treehold log` shows whether it was.",
    )
    report_error(error, as_json="--json" in arguments)
    return exit_status.FAILURE


def _print_result(output: _Output, status: int, failure_status: int) -> int:
    """Print a command's output, and return the exit status, which is `failure_status` if printing fails."""
    try:
        for destination, data in output:
            if destination == protocol.PAGER:
                from treehold._cli.output import terminal

                terminal.screen.run_pager(data.decode())
            else:
                _write_all(
                    sys.stdout.fileno() if destination == protocol.STDOUT else sys.stderr.fileno(), data
                )
    except BrokenPipeError:
        return exit_status.BROKEN_PIPE
    except OSError as error:
        print(f"treehold: {error}", file=sys.stderr)
        return failure_status
    return status


def _write_all(fd: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[os.write(fd, remaining) :]
