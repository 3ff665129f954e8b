"""The `--verbose` flag, which prints the library's log to stderr."""

import functools

import click

from treehold._cli.output import terminal


@functools.cache  # The flag may be given both before and after the command's name.
def _print_log() -> None:
    import logging  # Other runs do not pay for this import.

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            terminal.note(f"treehold: {record.levelname.lower()}: {record.getMessage()}")

    logger = logging.getLogger("treehold")
    logger.addHandler(Handler())
    logger.setLevel(logging.DEBUG)
    logger.propagate = False


def _on_flag(_context: click.Context, _parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        _print_log()


verbose_flag = click.option(
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_on_flag,
    help="Print each operation to stderr, with its duration and sizes.",
)
