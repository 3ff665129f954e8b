"""The file layer of a coding agent: atomic edits, checkpoints and undo on a real directory."""

# The public names are in `_api.py`. They are imported when one is first used, because an agent's hook must
# start quickly and needs none of them. For the same reason, `typing` is not imported.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from treehold._api import *  # noqa: F403
else:
    del TYPE_CHECKING

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            from treehold import _api

            globals().update({each: getattr(_api, each) for each in (*_api.__all__, "__all__")})
        if name not in globals():
            raise AttributeError(f"module 'treehold' has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})
