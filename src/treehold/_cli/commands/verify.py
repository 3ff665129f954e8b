import dataclasses

import click

from treehold._cli import report, terminal
from treehold._cli.session import Session, session_command


@click.command("verify")
@session_command()
def command(session: Session) -> int:
    """Read everything in the store, and say what is damaged."""
    result = session.open(needs_history=True, is_going_back=True, in_checkout=True).verify()
    if session.json:
        terminal.print_json({"ok": result.ok} | dataclasses.asdict(result))
    elif result.ok:
        terminal.say(f"The store is sound: {report.plural(result.objects, 'object')} checked.")
    else:
        terminal.say(
            (
                f"Of {result.objects:,} objects, {len(result.damaged):,} damaged; {len(result.missing):,} missing.",
                "red",
            ),
            *result.problems,
            f"Checkpoints affected: {', '.join(result.checkpoints) or 'none'}",
            f"Steps affected: {', '.join(result.steps) or 'none'}",
            *[f"Drafts affected: {', '.join(result.transactions)}"] * bool(result.transactions),
            "Your files are not affected. The next checkpoint stores them all afresh.",
        )
    return 0 if result.ok else 1
