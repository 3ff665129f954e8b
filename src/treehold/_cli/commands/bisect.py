"""`treehold bisect`: find the first step at which a command fails."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence

import click

from treehold import Bisection, Transaction, TreeholdError
from treehold._cli.drafts.checkout_setup import set_up
from treehold._cli.drafts.run import enter_checkout
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, draft_option, session_command
from treehold._posix.database_files import guarding_open_databases

# As for `git bisect run`.
_SKIP = 125
_HIGHEST_FAILURE = 127


@click.command("bisect", context_settings={"allow_interspersed_args": False})
@click.option(
    "--good", metavar="REV", help="A revision at which it passes. By default, the start of history."
)
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@draft_option
@session_command()
def command(session: Session, good: str | None, arguments: tuple[str, ...]) -> None:
    """Find the first step at which a command fails.

    The command runs in a throwaway checkout. As for `git bisect run`, its exit status 0 means good, 125 means
    that this state cannot be tested, any other up to 127 means bad, and a higher one ends the search.
    """
    files = session.open_history(tolerates_bad_config=False)
    result = files.bisect(lambda draft: _check(session, draft, arguments), good=good)
    if not session.json:
        terminal.say(*_result_lines(result))
        return
    terminal.say("")  # The command's output may have left a line open.
    terminal.print_json(result.to_dict())


def _check(session: Session, draft: Transaction, arguments: Sequence[str]) -> bool | None:
    """Run the command in the draft's checkout, and return whether it passed, or None if it cannot tell."""
    is_new = draft.directory is None
    with draft.checkout(share=session.config.share) as directory:
        if is_new:
            set_up(session.root, session.config.setup, draft)
        environment = enter_checkout(session, draft, directory, arguments[0])
        # Python would use stale bytecode for a file that is rewritten within a second and keeps its size.
        status = _run(arguments, environment | {"PYTHONDONTWRITEBYTECODE": "1"})
        os.chdir(session.root)
    if not 0 <= status <= _HIGHEST_FAILURE:
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
        raise TreeholdError(f"the command {ending}, which ends the search.")
    verdict = {0: "good", _SKIP: "skipped"}.get(status, "bad")
    terminal.note((f"treehold: exit status {status}: {verdict}.", "dim"))
    return None if status == _SKIP else status == 0


def _run(arguments: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run the command. Ctrl+C must reach us too, or a command that catches it would seem to have failed."""
    with guarding_open_databases():
        try:
            return subprocess.run(arguments, env=environment).returncode
        except OSError as error:
            raise TreeholdError(
                f"cannot run {arguments[0]}: {error.strerror}.",
                hint="If earlier states lack it, give the absolute path of a copy, or a later --good revision.",
            ) from error


def _result_lines(result: Bisection) -> Iterator[terminal.Line]:
    when = "before the steps that were searched" if result.after is None else f"after {result.after}"
    if result.step is not None:
        yield f"The command first fails at {report.step_title(result.step)}.", "bold"
    elif result.outside:
        yield f"No step is the cause. The command first fails at an outside change, made {when}.", "bold"
    else:
        yield f"The command first fails at a change that history has no record of, made {when}.", "bold"
    yield from report.change_lines(result.changes)
