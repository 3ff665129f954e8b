"""A tool's result, and the advice that some results end with."""

import base64
from dataclasses import dataclass
from typing import Any

ENCODING_ADVICE = "Pass encoding to override it."
"""Follows the name of an encoding that the model did not choose."""

NOTEBOOK_ADVICE = "Change it with edit_cell or replace. Pass raw for its JSON, whose lines a search counts."
"""Follows the statement that a file is shown as a notebook."""


@dataclass(frozen=True)
class Image:
    """An image that a model has read."""

    media_type: str
    """One of `image/png`, `image/jpeg`, `image/gif` and `image/webp`."""
    data: bytes
    """The bytes of the file."""

    @property
    def base64(self) -> str:
        """The bytes in Base64, as providers take them."""
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class ToolResult:
    """The outcome of a tool call, whether it succeeded or failed.

    `data` and `text` are two forms of the same result, so send the model either one.
    """

    data: dict[str, Any]
    """The result as an object that can be written as JSON."""
    text: str
    """The result as compact text. `str()` gives this too."""
    image: Image | None = None
    """The image, if the model read one. Send it along with either form."""

    @property
    def error(self) -> dict[str, str] | None:
        """The error's `code`, its `message` and perhaps a `path`. None if the call succeeded."""
        return self.data.get("error")

    @property
    def is_error(self) -> bool:
        """Whether the call failed."""
        return "error" in self.data

    def __str__(self) -> str:
        return self.text


def without_encoding_advice(result: ToolResult) -> str:
    """Return a result's text for a tool that has no `encoding` or `raw` argument. It still names the encoding."""
    if "cells" in result.data:
        before, _, after = result.text.rpartition(f" {NOTEBOOK_ADVICE}")
        return before + after
    if "encoding" not in result.data and "guessed_encodings" not in result.data:
        return result.text
    # The advice follows any content or diff, which may hold the same words.
    before, _, after = result.text.rpartition(f" {ENCODING_ADVICE}")
    return before + after
