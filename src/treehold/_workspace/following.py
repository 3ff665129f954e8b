"""The methods that follow outside changes."""

import os
from collections.abc import Iterable, Sequence

from treehold._change.filechange import Effect
from treehold._errors import MountUnavailableError, TreeholdError, about
from treehold._observe.views import DiskView, resolve
from treehold._paths.names import PathArgument
from treehold._workspace.core import Core
from treehold._workspace.event_reader import Filter
from treehold._workspace.events import Events
from treehold._workspace.options import check_flags
from treehold._workspace.presenter import Presenter
from treehold._workspace.results import SyncReport
from treehold._workspace.syncing import scopes, sync_mount


class Following:
    _core: Core
    _present: Presenter

    def sync(self, path: PathArgument = ".", /, *, resume: bool = True) -> SyncReport:
        """One pass over a mount, a directory or a file, which records the outside changes that it finds.

        It takes at most `walk_cap` entries of each mount, and the next pass goes on after them. The cap does
        not bound the names listed, the directories entered or the bytes read.
        """
        check_flags(resume=resume)
        core, scope = self._core, self._scope(path)
        passes = [sync_mount(core, point, each, resume=resume) for point, each in scopes(core, scope)]
        shown = core.gate.may_show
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
        with core.observer.reading(), about(os.fspath(path)):
            view, scope = DiskView(core.filesystem), named
            try:
                scope = resolve(view, named, core.layout, follow_last=False)
                if core.layout.mount_of(scope) not in core.layout.without_links:
                    target = resolve(view, scope, core.layout, follow_last=True)
                    scope = target if (entry := view.entry(target)) and entry.is_directory else scope
            except (NotADirectoryError, MountUnavailableError):
                pass  # the pass will say so
            except TreeholdError:
                resolve(view, named, core.layout, follow_last=False)  # only a last link may lead nowhere
            except PermissionError:
                pass
            core.gate.check_source(named, scope)
        return scope
