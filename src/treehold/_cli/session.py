"""One invocation: finding the root, opening it, and reading paths as a shell means them."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from treehold import ConfigError, Transaction, TreeholdError, UnavailableError, Workspace, store_for, stores
from treehold._cli import report, terminal
from treehold._cli.progress import ProgressBar
from treehold._config import DEFAULTS, FILE_NAME, Config, read_config

F = TypeVar("F", bound=Callable[..., Any])
_REPOSITORY_NAMES = (".git", ".hg", ".svn", ".jj")


class Session:
    def __init__(self) -> None:
        self.directory: str | None = None
        self.force = self.accept_root = self.json = False
        self.root = self._current = ""
        self.failure_status = 1
        self.config = Config({})
        self.draft: Transaction | None = None
        """The one whose checkout the command was run in."""
        self._in_store = False
        self._checkout = ""
        self._workspace: Workspace | None = None
        self._bar = ProgressBar() if sys.stderr.isatty() else None

    def open(
        self,
        *,
        needs_history: bool = False,
        is_going_back: bool = False,
        in_checkout: bool = False,
        **options: Any,
    ) -> Workspace:
        """Unless `in_checkout`, the command means nothing for a draft, and is refused in one's directory."""
        self._find_root()
        if self._in_store and not in_checkout:
            raise TreeholdError(
                "this directory is a draft's checkout, and a draft has no steps or checkpoints of its own.",
                hint=f"`treehold draft resolve PATH --parent` drops a change. For the parent, add: -C {self.root}",
            )
        has_history = store_for(self.root).exists()
        if not has_history and not os.path.isdir(self.root):
            raise UnavailableError("there is no such directory.", path=self.root)
        if not has_history and needs_history:
            raise TreeholdError(
                f"{self.root} has no history yet.",
                hint="`treehold run -- COMMAND` or `treehold checkpoint` starts one.",
            )
        try:
            self.config = read_config(self.root)
        except ConfigError as error:
            if not is_going_back:
                raise
            # The damage to that file may be the very thing that is to be taken back.
            terminal.note(f"treehold: {error.path}: {error.message} Going on with the stored options.")
        usual: dict[str, Any] = {"progress": self._bar, "walk_cap": self.config.walk_cap}
        self._workspace = Workspace.open(self.root, **usual | self.config.options | options)
        if self.accept_root:
            if click.get_current_context().params.get("dry_run"):
                raise click.UsageError(
                    "--accept-root is no dry run. Accept it first: treehold status --accept-root"
                )
            self._workspace.accept_root()
        if self._in_store:
            self._enter_checkout(self._workspace)
        return self._workspace

    def open_files(self, **options: Any) -> Workspace | Transaction:
        """In a checkout, its draft."""
        workspace = self.open(in_checkout=True, **options)
        return self.draft or workspace

    @property
    def top(self) -> str:
        """The directory that paths lie under: the root, or the checkout that the command was run in."""
        return self._checkout or self.root

    def path(self, argument: str) -> Path:
        if not argument:
            raise click.UsageError("A path cannot be empty.")
        return Path(self._current, argument)

    def relative(self, argument: str) -> str:
        """The workspace path, for what a checkout's path means in the parent."""
        return os.path.relpath(self.path(argument), self.top)

    def paths(self, arguments: Iterable[str]) -> list[Path] | None:
        return [self.path(argument) for argument in arguments] or None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._workspace is not None:
            with self._workspace as workspace:
                for record in workspace.recoveries:
                    terminal.note(*report.recovery(record))
            # If the file went while we ran, as when its creation is undone, its options go with it.
            if (
                self.config.options
                and os.path.isdir(self.root)
                and not os.path.lexists(os.path.join(self.root, FILE_NAME))
            ):
                Workspace.open(self.root, **DEFAULTS).close()

    def _enter_checkout(self, workspace: Workspace) -> None:
        for draft in workspace.transactions():
            if (directory := draft.directory) is not None and Path(self._current).is_relative_to(directory):
                self.draft, self._checkout = draft, str(directory)
                return
        raise TreeholdError(
            "this directory is in a store, and is not the checkout of a named draft that is still open.",
            hint=f"The root is {self.root}",
        )

    def _find_root(self) -> None:
        try:
            self.root = self._current = os.path.realpath(self.directory or os.getcwd())
        except FileNotFoundError:
            raise UnavailableError(
                "the current directory no longer exists.", hint="cd to the root again."
            ) from None
        if self.directory is not None and os.path.isdir(self.root):
            os.chdir(self.root)
            os.environ["PWD"] = self.root
        if (owner := _owner_of(self._current)) is not None:
            self.root, self._in_store = owner, True
            return
        if self.directory is None:
            self.root = nearest_root(self._current)
        if self.root in too_large() and not self.force:
            raise TreeholdError(
                f"{self.root} is your home directory or /, and saving all of it is rarely what is meant.",
                hint="Go to a project, name one with -C DIR, or pass --force.",
            )
        if self.root != self._current:
            terminal.note((f"treehold: the root is {self.root}", "dim"))


def too_large() -> tuple[str, str]:
    return "/", os.path.realpath(os.path.expanduser("~"))


def _owner_of(directory: str) -> str | None:
    """The root whose store holds this directory, as it holds checkouts."""
    home = store_for(directory).parent.resolve()
    if not Path(directory).is_relative_to(home):
        return None
    name = Path(directory).relative_to(home).parts[:1]
    return next((str(each.root) for each in stores() if (each.directory.name,) == name and each.root), None)


def nearest_root(start: str) -> str:
    for directory in (Path(start), *Path(start).parents):
        is_repository = any(os.path.lexists(directory / name) for name in _REPOSITORY_NAMES)
        if is_repository or store_for(directory).exists():
            return str(directory)
    return start


def _flag(name: str, attribute: str, help: str) -> Callable[[F], F]:
    def remember(context: click.Context, _: click.Parameter, value: bool) -> None:
        if value:
            setattr(context.obj, attribute, True)

    return click.option(name, is_flag=True, expose_value=False, callback=remember, help=help)


def session_command(*, force: str = "Allow / or the home directory as the root.") -> Callable[[F], Any]:
    """Add the flags that every command has, and pass it the session."""

    def decorate(function: F) -> Any:
        decorated: Any = click.pass_obj(function)
        decorated = _flag("--accept-root", "accept_root", "Go on with a root that has been replaced.")(
            decorated
        )
        decorated = _flag("--force", "force", force)(decorated)
        return _flag("--json", "json", "Print the result as JSON.")(decorated)

    return decorate


class CommandWithPaths(click.Command):
    """What follows `--` is passed as `paths`, so that a path is never taken for a revision."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["paths"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PATH...]"]
