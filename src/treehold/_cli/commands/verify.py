"""`treehold verify`: check the store for damage."""

from collections.abc import Iterator

import click

from treehold import Verification
from treehold._cli import exit_status
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command


@click.command("verify")
@session_command()
def command(session: Session) -> int:
    """Read everything in the store, and say what is damaged."""
    workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
    result = workspace.verify()
    if session.json:
        terminal.print_json(result.to_dict())
    elif result.ok:
        terminal.say(f"The store is sound: {report.plural(result.objects, 'object')} checked.")
    else:
        terminal.say(*_damage_lines(result))
    return exit_status.SUCCESS if result.ok else exit_status.FAILURE


def _damage_lines(result: Verification) -> Iterator[terminal.Line]:
    title = (
        f"Of {result.objects:,} objects, {len(result.damaged):,} damaged; {len(result.missing):,} missing."
    )
    yield title, "red"
    yield from result.problems
    yield f"Checkpoints affected: {', '.join(result.checkpoints) or 'none'}"
    yield f"Steps affected: {', '.join(result.steps) or 'none'}"
    if result.transactions:
        yield f"Drafts affected: {', '.join(result.transactions)}"
    yield "Your files are not affected. The next checkpoint stores them all afresh."
