"""The errors that only the review page has."""

from collections.abc import Sequence
from typing import NamedTuple

from treehold import TreeholdError


class Offer(NamedTuple):
    """A remedy for an error. It is a link, or else the same action again with one flag set."""

    label: str
    href: str | None = None
    flag: str | None = None


class PageError(TreeholdError):
    """A failure for which the page can offer remedies."""

    def __init__(
        self, message: str, *, hint: str, details: Sequence[str] = (), offers: Sequence[Offer] = ()
    ) -> None:
        super().__init__(message, hint=hint)
        self.details = details
        self.offers = offers


class OutdatedError(PageError):
    """The page no longer shows what an action would act on."""

    def __init__(self, message: str) -> None:
        super().__init__(
            message,
            hint="Nothing was changed. Reload the page, and look again.",
            offers=[Offer("Reload", href="")],
        )
