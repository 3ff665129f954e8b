"""What programs are written against. A line of `public_api.txt` that has been released may grow, but never go."""

import collections
import dataclasses
import enum
import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import click
import pytest

import treehold
import treehold.integrations
from treehold._cli.main import _treehold
from treehold._config import DEFAULTS, Config
from treehold._context.options import Options
from treehold.tools import Toolbox

CONSTRUCTED = re.compile(
    r"(^(Async)?Workspace|^Mount|^Rules?|Approvals|Limits|\wFileSystem|Toolbox|Backend|EditorTool|^Stat)$"
)
RELEASED = Path(__file__).with_name("released")
PINNED = Path(__file__).with_name("public_api.txt")


def modules():
    adapters = [
        each.name for each in pkgutil.iter_modules(treehold.integrations.__path__) if each.name[0] != "_"
    ]
    names = "", ".tools", ".testing", *(f".integrations.{name}" for name in adapters)
    return [importlib.import_module(f"treehold{name}") for name in names]


def parameters(function):
    def shown(each):
        is_plain = type(each.default) in (int, float, str, bool, tuple, type(None)) or isinstance(
            each.default, str
        )
        is_plain &= "\\x00" not in repr(each.default)
        default = (
            f"={str(each.default) if isinstance(each.default, str) else each.default!r}" if is_plain else "=…"
        )
        return each.replace(
            annotation=each.empty, default=each.empty
        ), "" if each.default is each.empty else default

    pairs = [shown(each) for each in inspect.signature(function).parameters.values() if each.name[0] != "_"]
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.POSITIONAL_ONLY: "/"}
    listed = [
        f"{marks.get(each.kind, '')}{each}{default}"
        for each, default in pairs
        if each.name not in ("self", "cls")
    ]
    return f"({', '.join(listed)})"


def returned(function):
    """The return type as it is written in the source, without the modules that its names come from."""
    annotation = inspect.signature(function).return_annotation
    if annotation is inspect.Signature.empty:
        return ""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"ForwardRef\('(.*?)'\)", r"\1", text)
    return " -> " + re.sub(r"(\w+\.)+(?=\w)", "", text)


def suffix(value):
    """What follows a member's name: the signature of a method, or the type of a property."""
    if isinstance(value, property):
        return returned(value.fget)
    if isinstance(value, functools.cached_property):
        return returned(value.func)
    if inspect.isroutine(value) and callable(value):
        return parameters(value) + returned(value)
    return ""


def members(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name} = {each.value}" for each in kind)
        return
    ours = [base for base in kind.__mro__ if base.__module__.startswith("treehold")]
    fields = {each.name for each in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for base in ours:
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            fields.update(re.findall(r"self\.(\w+)(?=[^=(\n]* = )", inspect.getsource(base.__init__)))
    for member in fields.union(*map(vars, ours), *map(inspect.get_annotations, ours)):
        if member[0] != "_" and not member.startswith("test_"):
            yield f"{name}.{member}{suffix(getattr(kind, member, None))}"


def error_codes(kind=treehold.TreeholdError):
    yield f"error code {kind.code}"
    yield from (code for each in kind.__subclasses__() for code in error_codes(each))


def library():
    yield from (f"Workspace.open({name}=)" for name in Options.__optional_keys__)
    for module in modules():
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}".removeprefix("treehold.")
            yield full + (parameters(value) if CONSTRUCTED.search(name) else suffix(value))
            yield from members(full, value) if inspect.isclass(value) else ()


def command_line(name, command):
    yield from (
        f"{name} {'|'.join(each.opts + each.secondary_opts)}"
        for each in command.params
        if not getattr(each, "hidden", False)
    )
    yield name
    for inner in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from command_line(f"{name} {inner}", command.get_command(None, inner))


def tools():
    with treehold.Workspace() as ws:
        for tool in Toolbox(ws).definitions():
            for name, schema in tool["parameters"]["properties"].items():
                yield f"{tool['name']} {name}"
                yield from (
                    f"{tool['name']} {name}[].{each}"
                    for each in schema.get("items", {}).get("properties", ())
                )


def configuration():
    return (f"treehold.toml {key}" for key in [*DEFAULTS, *Config._field_defaults])


def surface():
    commands = command_line("$ treehold", _treehold)
    return sorted({*library(), *commands, *configuration(), *error_codes(), *tools()})


def test_the_surface_is_the_pinned_one():
    """`*` marks a keyword-only parameter, and `/` a positional-only one. Run this file to write the list anew."""
    assert surface() == PINNED.read_text().splitlines()


def name_in(line):
    return re.split(r"\(| -> ", line)[0]


def keeps(released, pinned):
    """Whether a pinned line is the released one, with nothing added but types and optional parameters."""
    old_signature, _, old_result = released.partition(" -> ")
    signature, _, result = pinned.partition(" -> ")
    if old_result and old_result != result:
        return False
    old_name, _, old_parameters = old_signature.removesuffix(")").partition("(")
    name, _, parameters = signature.removesuffix(")").partition("(")
    # Optional positional parameters may be put in front of keyword-only ones.
    if old_parameters.startswith("*") and not parameters.startswith("*"):
        parameters = re.sub(r"^([^*,][^,]*=[^,]*, )+", "", parameters)
    # A method that passed `**options` on may spell them out instead.
    kept = old_parameters if "**options" in parameters else old_parameters.removesuffix(", **options")
    added = parameters.removeprefix(kept).split(", ")
    is_optional = all(not each or "=" in each or each[0] in "')" for each in added)
    return name == old_name and parameters.startswith(kept) and is_optional


@pytest.mark.parametrize("release", sorted(RELEASED.glob("public_api_*.txt")), ids=lambda path: path.stem)
def test_nothing_that_was_released_has_gone(release):
    pinned = collections.defaultdict(list)
    for line in PINNED.read_text().splitlines():
        pinned[name_in(line)].append(line)
    lost = [
        line
        for line in release.read_text().splitlines()
        if not any(keeps(line, each) for each in pinned[name_in(line)])
    ]
    assert lost == []


@pytest.mark.parametrize(
    ("pinned", "is_kept"),
    [
        ("A.b(x, *y=1) -> int", True),
        ("A.b(x, *y=1, *z=None) -> int", True),
        ("A.b(x, *y=1, *z) -> int", False),
        ("A.b(x, *y=2) -> int", False),
        ("A.b(x, *y=10) -> int", False),
        ("A.b(x) -> int", False),
        ("A.b(x, *y=1) -> str", False),
    ],
)
def test_what_keeps_a_released_line(pinned, is_kept):
    assert keeps("A.b(x, *y=1) -> int", pinned) == is_kept


def test_every_public_name_is_listed():
    public = {name for name in dir(treehold) if not name.startswith("_")}
    assert public - {"testing", "tools", "integrations"} == set(treehold.__all__)


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
