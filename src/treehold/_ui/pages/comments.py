"""Comments on lines, and turning them into a prompt."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from treehold import InvalidArgumentError, LimitError
from treehold._agents import outbox
from treehold._agents.adapters import NAMES as AGENT_NAMES
from treehold._ui.errors import OutdatedError
from treehold._ui.review.drawn import ReviewedFile
from treehold._ui.review.notes import Comment, DiffSide, storable
from treehold._ui.visit import Visit, as_json

_MAX_TEXT_LENGTH = 10_000
_MAX_QUOTE_LENGTH = 200


class _NewComment(msgspec.Struct):
    file: int
    side: DiffSide
    line: int
    text: str


class _Chosen(msgspec.Struct):
    ids: list[str]


class ShownComment(NamedTuple):
    """A comment, and how far it has come."""

    comment: Comment
    state: str
    """`unsent`, `waiting` or `delivered`."""


class Group(NamedTuple):
    """The comments for one conversation that have yet to be sent."""

    author: str | None
    comments: list[ShownComment]
    prompt: str


def page(visit: Visit) -> Response:
    """List the comments, with those that have not been sent as prompts."""
    comments = visit.project.notes.read().comments
    unsent = [comment for comment in comments if comment.message is None]
    groups = [
        Group(author, [_shown(visit, comment) for comment in own], _as_prompt(own))
        for author, own in _by_author(unsent).items()
    ]
    sent = [_shown(visit, comment) for comment in reversed(comments) if comment.message is not None]
    return visit.html("comments.html", groups=groups, sent=sent, prompt=_as_prompt(unsent))


def add(visit: Visit) -> Response:
    """Save a comment, and give it as HTML."""
    given = visit.body(_NewComment)
    review = visit.project.reviews.get(visit.names["review"])
    file = review.file(given.file)
    quote = file.diff.text_of(given.line, is_new=given.side == "new")
    if quote is None:
        raise OutdatedError("this file has no such line.")
    if not given.text.strip():
        raise InvalidArgumentError("the comment is empty.", hint="Write something, or cancel it.")
    if len(given.text) > _MAX_TEXT_LENGTH:
        raise LimitError(f"a comment can have {_MAX_TEXT_LENGTH:,} characters.", hint="Shorten it.")
    authors = [step.author for step in review.scope.steps(file.path)]
    comment = Comment(
        id=secrets.token_hex(8),
        text=given.text.strip(),
        path=storable(file.path),
        side=given.side,
        line=given.line,
        quote=_quoted(quote),
        scope=review.scope.key,
        author=next(filter(_has_hooks, authors), None),
    )
    with visit.project.notes.editing() as notes:
        notes.comments.append(comment)
    return visit.html("comment.html", shown=_shown(visit, comment))


def send(visit: Visit) -> Response:
    """Leave some comments for the next prompts of their conversations."""
    ids = visit.body(_Chosen).ids
    with visit.project.notes.editing() as notes:
        unsent = [comment for comment in notes.comments if comment.id in ids and comment.message is None]
        for author, own in _by_author(unsent).items():
            if author is not None:
                _send(visit, author, own)
    return as_json(
        {"go": visit.url("comments"), "message": "Sent. The agent gets them with your next prompt."}
    )


def delete(visit: Visit) -> Response:
    """Delete some comments. One that is waiting for a prompt is taken out of its message."""
    ids = visit.body(_Chosen).ids
    store = visit.project.store
    with visit.project.notes.editing() as notes:
        messages = {comment.message: comment.author for comment in notes.comments if comment.id in ids}
        notes.comments = [comment for comment in notes.comments if comment.id not in ids]
        for message, author in messages.items():
            if message is None or author is None or not outbox.is_waiting(store, message):
                continue
            outbox.withdraw_message(store, message)
            rest = [comment for comment in notes.comments if comment.message == message]
            if rest:
                _send(visit, author, rest)
    return as_json({})


def comments_by_line(visit: Visit, file: ReviewedFile) -> dict[tuple[DiffSide, int], list[ShownComment]]:
    """Return the comments, from any review, on lines that this diff has in the same place, by side and number."""
    found: dict[tuple[DiffSide, int], list[ShownComment]] = {}
    for comment in visit.project.notes.read().comments:
        if comment.path != storable(file.path):
            continue
        line = file.diff.text_of(comment.line, is_new=comment.side == "new")
        if line is not None and _quoted(line) == comment.quote:
            found.setdefault((comment.side, comment.line), []).append(_shown(visit, comment))
    return found


def _send(visit: Visit, author: str, comments: list[Comment]) -> None:
    text = f"treehold: the user has reviewed your changes. Paths are relative to the project.\n{_as_prompt(comments)}"
    message = outbox.send_message(visit.project.store, author, text)
    for comment in comments:
        comment.message = message


def _as_prompt(comments: Iterable[Comment]) -> str:
    parts = ["Please address these review comments."]
    for comment in comments:
        remark = " (a line that was removed, numbered as it was before)" if comment.side == "old" else ""
        parts.append(f"{comment.path}:{comment.line}{remark}\n> {comment.quote}\n{comment.text}")
    return "\n\n".join(parts)


def _by_author(comments: Iterable[Comment]) -> dict[str | None, list[Comment]]:
    groups: dict[str | None, list[Comment]] = {}
    for comment in comments:
        groups.setdefault(comment.author, []).append(comment)
    return groups


def _shown(visit: Visit, comment: Comment) -> ShownComment:
    if comment.message is None:
        return ShownComment(comment, "unsent")
    is_waiting = outbox.is_waiting(visit.project.store, comment.message)
    return ShownComment(comment, "waiting" if is_waiting else "delivered")


def _has_hooks(author: str | None) -> bool:
    agent, _, conversation = (author or "").partition(":")
    return bool(conversation) and agent in AGENT_NAMES


def _quoted(line: str) -> str:
    return storable(line.strip()[:_MAX_QUOTE_LENGTH])
