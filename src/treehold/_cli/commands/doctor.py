"""`treehold doctor`: check that the work of agents in this directory is really protected."""

import click

from treehold._cli import exit_status
from treehold._cli.checkup import Finding, Level, examine
from treehold._cli.output import terminal
from treehold._cli.session import Session, session_command

_STYLES = {Level.OK: "", Level.NOTE: "yellow", Level.PROBLEM: "red"}


@click.command("doctor")
@session_command()
def command(session: Session) -> int:
    """Check that agents are recorded and the store is sound.

    Each problem comes with its fix. The exit status is 1 if there is one.
    """
    findings = list(examine(session))
    problem_count = sum(finding.level is Level.PROBLEM for finding in findings)
    if session.json:
        checks = [finding._asdict() for finding in findings]
        terminal.print_json({"root": session.root, "ok": not problem_count, "checks": checks})
    else:
        terminal.say(f"Root: {session.root}")
        for finding in findings:
            _print_finding(finding)
    return exit_status.FAILURE if problem_count else exit_status.SUCCESS


def _print_finding(finding: Finding) -> None:
    terminal.say((f"{finding.level:8}{finding.subject}: {finding.text}", _STYLES[finding.level]))
    if finding.fix:
        terminal.say(f"{'':8}  Fix: {finding.fix}")
