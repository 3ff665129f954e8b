"""The messages of exported commits. A prompt is untrusted text, which must not pass for a trailer or a patch."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from treehold._store.tables.steps import StepRow
from treehold._timeline.timeline import Stage

EARLIER_WORK = "Uncommitted work from before the exported steps\n"
UNRECORDED = "Changes that treehold has no record of\n"
_OUTSIDE = "Changes made outside any step\n"
_MAX_SUBJECT_LENGTH = 72
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPECIAL_LINE = re.compile(
    r"^(?=---|diff -|Index: |From |(?:fixup|squash|amend)! |.*>8|(?:Agent|Treehold-\w+|[\w-]+-by)\s*:)",
    re.IGNORECASE | re.MULTILINE,
)
"""The start of a line that git or a forge would read as a patch, an instruction or a credit."""


def stage_message(stage: Stage) -> str:
    """Return the message for a stage's commit: its step's label, with trailers."""
    if stage.step is None:
        return _OUTSIDE if stage.is_recorded else UNRECORDED
    text = _label(stage.step)
    subject = _subject(text)
    if text.partition("\n")[0] == subject:
        text = text.removeprefix(subject).strip("\n")
    return _message(subject, text, [stage.step])


def squashed_message(stages: Sequence[Stage]) -> str:
    """Return the message for one commit that holds all these stages."""
    steps = list({stage.step.number: stage.step for stage in stages if stage.step}.values())
    if not steps:
        return _OUTSIDE
    if len(steps) == 1:
        return stage_message(Stage(steps[0], 0))
    items = ["* " + textwrap.indent(_label(step), "  ").lstrip() for step in steps]
    return _message(_subject(_label(steps[0])), "\n".join(items), steps)


def _message(subject: str, body: str, steps: Iterable[StepRow]) -> str:
    trailers = []
    for step in steps:
        if step.author:
            trailers.append("Agent: " + " ".join(_clean(step.author).split()))
        trailers.append(f"Treehold-Step: s{step.number}")
    text = _SPECIAL_LINE.sub("> ", f"{subject}\n\n{body}".rstrip())
    return text + "\n\n" + "\n".join(dict.fromkeys(trailers)) + "\n"


def _label(step: StepRow) -> str:
    return _clean(step.label or "").strip() or f"Step s{step.number} ({step.kind})"


def _subject(text: str) -> str:
    line = text.partition("\n")[0].rstrip()
    return line if len(line) <= _MAX_SUBJECT_LENGTH else line[: _MAX_SUBJECT_LENGTH - 3].rstrip() + "..."


def _clean(text: str) -> str:
    return _CONTROLS.sub("\ufffd", "\n".join(text.splitlines()))
