"""`treehold push`: save the workspace on a remote."""

import click

from treehold import Reason
from treehold._cli.options import remotes
from treehold._cli.output import report, terminal
from treehold._cli.session import Session, session_command

_MAX_NAMED_PATHS = 5


@click.command("push")
@click.argument("url", required=False)
@remotes.name_option
@session_command()
def command(session: Session, url: str | None, name: str | None) -> None:
    """Save the tree, its history and its drafts on a remote.

    URL is a directory, or s3://, gs:// or az:// with a bucket and perhaps a prefix. It and the name are remembered.
    The first name is main. With $TREEHOLD_KEY everything is encrypted, and files such as .env are pushed too.
    """
    result = session.open().push(url, name=name)
    if session.json:
        terminal.print_json(result.to_dict())
        return
    if result.changed:
        sent = f"{report.plural(result.objects, 'object')}, {report.size(result.bytes)}"
        encrypted = ", encrypted" if result.encrypted else ""
        terminal.say((f"Pushed {result.name} to {result.url}: {sent}{encrypted}.", "bold"))
    else:
        terminal.say(f"{result.name} on {result.url} is up to date.")
    withheld = [item.path for item in result.skipped if item.reason is Reason.KEPT_ASIDE]
    unsaved = [item.path for item in result.skipped if item.reason is not Reason.KEPT_ASIDE]
    if withheld:
        named = report.first_paths(withheld, _MAX_NAMED_PATHS)
        terminal.say((f"Not pushed, because there is no key ($TREEHOLD_KEY): {named}", "yellow"))
    if result.sent_earlier:
        named = report.first_paths(result.sent_earlier, _MAX_NAMED_PATHS)
        terminal.say((f"Ignored now, but an earlier push has sent them, unencrypted: {named}", "red"))
        terminal.say("They are still on the remote. Replace any secret that they held.")
    if result.lost_objects:
        count = report.plural(result.lost_objects, "object")
        terminal.say((f"Old history was pushed without {count} that no longer exist anywhere.", "yellow"))
    if unsaved:
        named = report.first_paths(unsaved, _MAX_NAMED_PATHS)
        terminal.say((f"Not pushed, because checkpoints leave them out: {named}", "dim"))
