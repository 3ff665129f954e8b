"""A tree as a plain dictionary, from each path to its content and mode. A directory's content is None."""

from treehold import Edit

FOLDER = None, 0o755


def within(path, top):
    return path == top or path.startswith(top + "/")


def related(some, others):
    return any(within(one, other) or within(other, one) for one in some for other in others)


def changed(old, new):
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def carried_over(tree, old, new):
    """`tree`, with what became of `old` in `new`."""
    paths = changed(old, new)
    return {path: entry for path, entry in (tree | {path: new.get(path) for path in paths}).items() if entry}


class RefusedError(Exception):
    pass


def _require(condition):
    if not condition:
        raise RefusedError


def _make_way(tree, path):
    names = path.split("/")
    for depth in range(1, len(names)):
        _require(tree.setdefault("/".join(names[:depth]), FOLDER)[0] is None)


def edited(tree, op, path, argument):
    tree, entry = dict(tree), tree.get(path)
    beneath = {each: tree[each] for each in tree if within(each, path)}
    _require(entry or op in ("write_bytes", "append_bytes", "mkdir"))
    if op in ("write_bytes", "append_bytes"):
        _make_way(tree, path)
        data, mode = entry or (b"", 0o644)
        _require(data is not None)
        tree[path] = data * (op == "append_bytes") + argument, mode
    elif op == "mkdir":
        _make_way(tree, path)
        _require(tree.setdefault(path, FOLDER)[0] is None)
    elif op == "chmod":
        tree[path] = entry[0], argument
    if op in ("copy", "move"):
        _require(argument not in tree and not within(argument, path))
        _make_way(tree, argument)
        tree |= {argument + each.removeprefix(path): value for each, value in beneath.items()}
    if op in ("remove", "move"):
        tree = {each: value for each, value in tree.items() if each not in beneath}
    return tree


def as_edit(op, path, argument):
    if op == "remove":
        return Edit.remove(path, recursive=True)
    return Edit.mkdir(path) if op == "mkdir" else getattr(Edit, op)(path, argument)
