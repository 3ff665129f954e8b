"""`Context`: a workspace's shared resources, together with who is acting on them."""

import copy
from collections.abc import Callable, Sequence

import msgspec

from treehold._context.options import listed_limits
from treehold._context.resources import Resources
from treehold._context.tracked_tree import TrackedTree, WorkspaceTree
from treehold._paths.layout import Layout
from treehold._policy.approvals import Approvals
from treehold._policy.authorizer import Authorizer
from treehold._policy.policy import Policy, Rules
from treehold._policy.quota import Limits, Quota
from treehold._store.tables.scope import Scope

StepListener = Callable[[int], None]
"""Takes the number of a new step. It is called inside the database transaction that adds the step."""


class Actor(msgspec.Struct, frozen=True):
    """Who is acting, and what they may do."""

    author: str | None
    policy: Policy
    quota: Quota
    on_step: StepListener | None = None

    def derive(
        self,
        *,
        author: str | None,
        rules: Rules | Approvals | None,
        limits: Limits | Sequence[Limits] | None,
        on_step: StepListener | None = None,
    ) -> "Actor":
        """Return an actor with another author, or with further rules and limits. None changes nothing."""
        quota = Quota([*self.quota.limits, *listed_limits(limits)]) if limits else self.quota
        return Actor(author or self.author, self.policy.with_rules(rules), quota, on_step or self.on_step)


class Context:
    """What one handle passes to every operation. The most used resources are attributes of their own.

    Attributes:
        tree: The files whose history `store` shows. The code that reads and writes history uses only these.
        filesystem: The workspace's disk, even if `tree` is a draft. So is `snapshotter`.
    """

    def __init__(self, resources: Resources, actor: Actor) -> None:
        self.resources = resources
        self.actor = actor
        self.store = resources.store
        self.layout = resources.layout
        self.filesystem = resources.filesystem
        self.snapshotter = resources.snapshotter
        self.authorizer = Authorizer(resources.layout, actor.policy, actor.author)
        self.tree: TrackedTree = WorkspaceTree(resources, actor.quota)

    def for_draft(self, tree: TrackedTree, scope: Scope, layout: Layout) -> "Context":
        """Return a context for the same actor in which history is that of a draft."""
        other = copy.copy(self)
        other.tree = tree
        other.store = self.store.with_scope(scope)
        other.layout = layout
        return other

    def authorizer_for(self, author: str | None) -> Authorizer:
        """Return an authorizer with the same rules whose requests name `author`, if one is given."""
        if author is None:
            return self.authorizer
        return Authorizer(self.layout, self.actor.policy, author)
