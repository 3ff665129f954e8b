"""The methods that follow outside changes."""

import os
from collections.abc import Iterable, Sequence

from treehold._arguments import check_flags
from treehold._context.resources import Core
from treehold._disk.symlinks import resolve_links
from treehold._disk.view import DiskView
from treehold._errors import MountUnavailableError, TreeholdError, errors_at
from treehold._history.result_builder import ResultBuilder
from treehold._history.sync import SyncReport, scopes, sync_mount
from treehold._paths.names import PathArgument
from treehold._results.file_change import Effect
from treehold._watch.event_reader import Filter
from treehold._watch.stream import Events


class Following:
    _core: Core
    _present: ResultBuilder

    def sync(self, path: PathArgument = ".", /, *, resume: bool = True) -> SyncReport:
        """One pass over a mount, a directory or a file, which records the outside changes that it finds.

        It takes at most `walk_cap` entries of each mount, and the next pass goes on after them. The cap does
        not bound the names listed, the directories entered or the bytes read.
        """
        check_flags(resume=resume)
        core, scope = self._core, self._scope(path)
        passes = [sync_mount(core, point, each, resume=resume) for point, each in scopes(core, scope)]
        shown = core.authorizer.may_show
        return SyncReport(
            self._present.changes([delta for each in passes for delta in each.deltas], skipped={}),
            tuple(path for each in passes for path in each.taken if shown(path)),
            tuple(left for each in passes for left in each.incomplete if shown(left.path)),
        )

    def events(
        self,
        path: PathArgument = ".",
        *,
        debounce: float = 0.1,
        glob: str | Sequence[str] | None = None,
        effects: Effect | str | Iterable[Effect | str] | None = None,
    ) -> Events:
        """The changes and checkpoints of every process on the store, from now on. A `glob` starts at `path`."""
        return Events(self, Filter(self._scope(path), glob, effects), debounce)

    def _scope(self, path: PathArgument) -> str:
        """A link to a directory stands for that directory, so that every spelling of a scope is the same one."""
        core, named = self._core, self._core.path(path)
        with core.snapshotter.read_lock(), errors_at(os.fspath(path)):
            view, scope = DiskView(core.filesystem), named
            try:
                scope = resolve_links(view, named, core.layout, follow_last=False)
                if core.layout.mount_of(scope) not in core.layout.no_follow_mounts:
                    target = resolve_links(view, scope, core.layout, follow_last=True)
                    scope = target if (entry := view.entry(target)) and entry.is_directory else scope
            except (NotADirectoryError, MountUnavailableError):
                pass  # the pass will say so
            except TreeholdError:
                resolve_links(
                    view, named, core.layout, follow_last=False
                )  # only a last link may lead nowhere
            except PermissionError:
                pass
            core.authorizer.check_source(named, scope)
        return scope
