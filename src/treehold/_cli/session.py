"""One run of the program: finding the root, opening it, and reading paths as a shell user means them."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from treehold import ConfigError, TreeholdError, UnavailableError, Workspace, _root_search, store_for
from treehold._cli import exit_status
from treehold._cli.output import report, terminal
from treehold._cli.output.progress import ProgressBar
from treehold._cli.output.verbose import verbose_flag
from treehold._config import DEFAULTS, FILE_NAME, Config, read_config
from treehold._real_path import real_path

if TYPE_CHECKING:
    from treehold import Transaction

F = TypeVar("F", bound=Callable[..., Any])


class Session:
    """The state of one run of the program, which every command is handed.

    A command calls `open()` first. Until then only the flags are set, and paths cannot be resolved.

    Attributes:
        directory: The argument of `-C`, if there was one.
        force: Whether `--force` was given.
        accept_root: Whether `--accept-root` was given.
        may_change_tree: Whether the command changes the tree, or runs a program that may.
        json: Whether `--json` was given.
        failure_status: The exit status for an error other than a conflict.
        root: The real path of the workspace's root.
        is_inside_store: Whether the command was run in the root's store, as it is in a checkout.
        config: What the root's `treehold.toml` says.
        progress: Draws progress bars, if stderr is a terminal.
        draft_name: The argument of `--draft`, for the commands that open a history.
        draft: The draft that this names, or whose checkout the command was run in, if any.
    """

    def __init__(self, *, shows_progress: bool = True) -> None:
        self.directory: str | None = None
        self.force = False
        self.accept_root = False
        self.may_change_tree = False
        self.json = False
        self.failure_status = exit_status.FAILURE
        self.root = ""
        self.config = Config({})
        self.draft_name: str | None = None
        self.draft: Transaction | None = None
        self._current_directory = ""
        self.is_inside_store = False
        self._checkout_directory = ""
        self._workspace: Workspace | None = None
        self.progress = ProgressBar() if shows_progress and sys.stderr.isatty() else None

    def open(
        self,
        *,
        needs_history: bool = False,
        tolerates_bad_config: bool = False,
        allows_checkout: bool = False,
        **options: Any,
    ) -> Workspace:
        """Find the root and open its workspace, which stays open until `close()`.

        Args:
            needs_history: Refuse a root that has no store yet, rather than make one.
            tolerates_bad_config: Go on with the stored options if `treehold.toml` is broken. The damage to that
                file may be the very thing that the user wants to inspect or undo.
            allows_checkout: Let the command run inside a draft's checkout, and set `draft` if it does.
            **options: Options of `Workspace.open`. They win over those of `treehold.toml`.
        """
        self.find_root()
        if self.is_inside_store and not allows_checkout:
            raise TreeholdError(
                "this directory is a draft's checkout, and this command works only on a whole workspace.",
                hint=f"`treehold undo` takes back a step of the draft. For the parent, add: -C {self.root}",
            )
        self._check_root(needs_history=needs_history)
        if self.may_change_tree:
            from treehold._cli import preload

            if preload.is_installed_in(self.root):
                preload.preload(draws_progress=self.progress is not None)
        try:
            self.config = read_config(self.root)
        except ConfigError as error:
            if not tolerates_bad_config:
                raise
            terminal.note(f"treehold: {error.path}: {error.message} Going on with the stored options.")

        defaults: dict[str, Any] = {"progress": self.progress, "walk_cap": self.config.walk_cap}
        self._workspace = Workspace.open(self.root, **(defaults | self.config.options | options))
        if self.accept_root:
            _accept_root(self._workspace)
        if self.is_inside_store:
            self._find_draft(self._workspace)
        return self._workspace

    def open_files(self) -> "Workspace | Transaction":
        """Open the workspace, and return what an edit should go to: inside a checkout, that is its draft."""
        workspace = self.open(allows_checkout=True)
        return self.draft or workspace

    def open_history(self, *, tolerates_bad_config: bool = True) -> "Workspace | Transaction":
        """Open the workspace, and return whose steps are meant: a draft's, if one is named or this is its checkout."""
        workspace = self.open(
            needs_history=True, tolerates_bad_config=tolerates_bad_config, allows_checkout=True
        )
        if self.draft_name is not None:
            self.draft = workspace.resume(self.draft_name)
        return self.draft or workspace

    def leave_checkout(self) -> None:
        """Find the root, and take it for the current directory even if the command was run in a checkout."""
        self.find_root()
        self.is_inside_store = False
        self._current_directory = self.root

    @property
    def top(self) -> str:
        """The directory that paths lie under: the root, or the checkout that the command was run in."""
        return self._checkout_directory or self.root

    def path(self, argument: str) -> Path:
        """Return the absolute host path that an argument names, starting at the current directory."""
        path = self._host_path(argument)
        if self.draft_name is not None and self._checkout_directory and path.is_relative_to(self.top):
            # The draft that was named does not know another draft's checkout.
            return Path(self.root, path.relative_to(self.top))
        return path

    def paths(self, arguments: Iterable[str]) -> list[Path] | None:
        """Return the host paths that arguments name. With no argument it is None, for the whole tree."""
        return [self.path(argument) for argument in arguments] or None

    def relative(self, argument: str) -> str:
        """Return the workspace path that an argument names, which is the same in a checkout and its parent."""
        return os.path.relpath(self._host_path(argument), self.top)

    def argument_for(self, path: str) -> str:
        """Return the argument that names a workspace path from the current directory."""
        argument = os.path.relpath(os.path.join(self.top, path), self._current_directory)
        return f"./{argument}" if argument.startswith("-") else argument

    def close(self) -> None:
        """Report what was recovered from any earlier crash, and close the workspace."""
        if self.progress is not None:
            self.progress.close()
        if self._workspace is None:
            return
        with self._workspace as workspace:
            for record in workspace.recoveries:
                terminal.note(*report.recovery(record))
        if self._has_config_gone():
            # The store remembers the file's options. They must go with it, as when its creation is undone.
            Workspace.open(self.root, **DEFAULTS).close()

    def _host_path(self, argument: str) -> Path:
        if not argument:
            raise click.UsageError("A path cannot be empty.")
        return Path(self._current_directory, argument)

    def _has_config_gone(self) -> bool:
        """Return whether `treehold.toml` was there when the command began, and is not there now."""
        if not self.config.options or not os.path.isdir(self.root):
            return False
        return not os.path.lexists(os.path.join(self.root, FILE_NAME))

    def find_root(self) -> None:
        """Set the root and the current directory, and change to the directory of `-C`. No store is opened."""
        if self.root:
            return
        try:
            self._current_directory = os.path.realpath(self.directory or os.getcwd())
        except FileNotFoundError:
            raise UnavailableError(
                "the current directory no longer exists.", hint="cd to the root again."
            ) from None
        self.root = self._current_directory
        if self.directory is not None and os.path.isdir(self.root):
            os.chdir(self.root)
            os.environ["PWD"] = self.root

        store_root = _root_of_enclosing_store(self._current_directory)
        if store_root is not None:
            self.root = store_root
            self.is_inside_store = True
            return

        if self.directory is None:
            self.root = nearest_root(self._current_directory)
        self.check_is_project(self.root)
        if self.root != self._current_directory:
            terminal.note((f"treehold: the root is {self.root}", "dim"))

    def enter_directory(self) -> None:
        """Change to the directory of `-C`, for a command that has no root to find."""
        if self.directory is not None:
            os.chdir(self.directory)

    def check_is_project(self, root: str) -> None:
        """Refuse `/` or the home directory as a root, unless `--force` was given."""
        if real_path(root) in roots_needing_force() and not self.force:
            raise TreeholdError(
                f"{root} is your home directory or /, and saving all of it is rarely what is meant.",
                hint="Go to a project, name one with -C DIR, or pass --force.",
            )

    def _check_root(self, *, needs_history: bool) -> None:
        """Check that a root with no store may be given one. A root that has a store may even be missing."""
        if store_for(self.root).exists():
            return
        if not os.path.isdir(self.root):
            raise UnavailableError("there is no such directory.", path=self.root)
        if needs_history:
            raise TreeholdError(
                f"{self.root} has no history yet.",
                hint="`treehold run -- COMMAND` or `treehold checkpoint` starts one. "
                "If an agent has worked here, `treehold doctor` says why it was not recorded.\n"
                "If the directory has moved, `treehold stores --attach OLD NEW` brings its history along.",
            )

    def _find_draft(self, workspace: Workspace) -> None:
        """Set `draft` to the one whose checkout holds the current directory."""
        for draft in workspace.transactions():
            directory = draft.directory
            if directory is not None and Path(self._current_directory).is_relative_to(directory):
                self.draft = draft
                self._checkout_directory = str(directory)
                return
        raise TreeholdError(
            "this directory is in a store, and is not the checkout of a named draft that is still open.",
            hint=f"The root is {self.root}",
        )


def roots_needing_force() -> tuple[str, str]:
    """Return `/` and the home directory, which are too large to be a root unless the user insists."""
    return "/", real_path(os.path.expanduser("~"))


def nearest_root(start: str) -> str:
    """Return the root for a command that is run in `start`, going by repositories and the default stores."""
    return _root_search.nearest_root(start, lambda directory: store_for(directory).exists())


def _root_of_enclosing_store(directory: str) -> str | None:
    """Return the root whose store holds this directory, as it holds checkouts, or None if none does."""
    stores_directory = store_for(directory).parent.resolve()
    if stores_directory not in Path(directory).parents:
        return None
    from treehold import stores

    store_name = Path(directory).relative_to(stores_directory).parts[0]
    for store in stores():
        if store.directory.name == store_name and store.root:
            return str(store.root)
    return None


def _accept_root(workspace: Workspace) -> None:
    if click.get_current_context().params.get("dry_run"):
        raise click.UsageError("--accept-root is no dry run. Accept it first: treehold status --accept-root")
    workspace.accept_root()


def session_command(*, force_help: str = "Allow / or the home directory as the root.") -> Callable[[F], Any]:
    """Return a decorator that gives a command the common flags, and the session as its first argument.

    The flags are set on the session, and are not passed to the command.
    """
    flags = (
        _session_flag("--json", "Print the result as JSON."),
        _session_flag("--force", force_help),
        _session_flag("--accept-root", "Go on with a root that has been replaced."),
        verbose_flag,
    )

    def decorate(function: F) -> Any:
        decorated: Any = click.pass_obj(function)
        for flag in reversed(flags):
            decorated = flag(decorated)
        return decorated

    return decorate


def _session_flag(name: str, help: str) -> Callable[[Any], Any]:
    """Return a flag that sets the session's attribute of the same name."""
    attribute = name.removeprefix("--").replace("-", "_")

    def remember(context: click.Context, _: click.Parameter, is_given: bool) -> None:
        # It is never cleared, because the same flag may have been given before the command's name.
        if is_given:
            setattr(context.obj, attribute, True)

    return click.option(name, is_flag=True, expose_value=False, callback=remember, help=help)


def complete_draft_name(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """Return the drafts' names for shell completion. One that needs quotes is left out, because bash would add none."""
    session = Session(shows_progress=False)
    directory = context.find_root().params.get("directory")
    session.directory = directory and os.path.expanduser(directory)
    names = []
    with (
        contextlib.suppress(TreeholdError, OSError),
        contextlib.closing(session),
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stderr(nowhere),
    ):
        workspace = session.open(needs_history=True, tolerates_bad_config=True, allows_checkout=True)
        names = [draft.name for draft in workspace.transactions() if draft.name]
    return [name for name in names if name.startswith(incomplete) and shlex.quote(name) == name]


def _remember_draft(context: click.Context, _: click.Parameter, name: str | None) -> None:
    context.obj.draft_name = name


draft_option = click.option(
    "--draft",
    metavar="NAME",
    expose_value=False,
    callback=_remember_draft,
    shell_complete=complete_draft_name,
    help="Use this draft's history. In a checkout, that draft's is the default.",
)
"""For the commands that call `Session.open_history`."""


class CommandWithPaths(click.Command):
    """A command that gets what follows `--` as `paths`, so that a path is never taken for a revision."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse what comes before `--` as usual, and keep the rest as `paths`."""
        separator = args.index("--") if "--" in args else len(args)
        unparsed = super().parse_args(ctx, args[:separator])
        ctx.params["paths"] = tuple(args[separator + 1 :])
        return unparsed

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        """Return the pieces of the usage line, with the paths at the end."""
        return [*super().collect_usage_pieces(ctx), "[-- PATH...]"]
