"""Writes reference.md from the docstrings: python docs/make_reference.py"""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jaxswarm
from jaxswarm.options import Options

FILE = Path(__file__).with_name("reference.md")
HEAD = """# Reference

Every name in `jaxswarm`, from its docstring; `python docs/make_reference.py` writes this page.
Shapes are those of one world, unless they name `env`. [The API's page](api.md#words) has the words.
[Adapters](adapters.md) and [pictures](watching.md#from-python) have pages of their own.
"""


def page() -> str:
    index = " · ".join(f"[`{name}`](#{name.lower()})" for name in jaxswarm.__all__)
    entries = (text for name in jaxswarm.__all__ for text in entry(name, getattr(jaxswarm, name)))
    return "\n\n".join([HEAD.strip(), index, *filter(None, entries)]) + "\n"


def entry(name: str, value: Any) -> Iterator[str]:
    yield f"## {name}"
    if not inspect.isclass(value):
        yield f"`{call(name, value)}`"
    yield prose(value.__doc__)
    if not inspect.isclass(value):
        return
    if rows := list(options(value) if issubclass(value, Options) else fields(value)):
        yield "| Field | Meaning |\n|---|---|\n" + "\n".join(f"| `{a}` | {b} |" for a, b in rows)
    for member, found in vars(value).items():
        function = getattr(found, "fget", getattr(found, "__func__", found))
        public = inspect.isfunction(function) and member[0] != "_" and member != "replace"
        if public and function.__doc__:
            title = member if isinstance(found, property) else call(member, function)
            yield f"**`{name}.{title}`**: {prose(function.__doc__)}"


def call(name: str, function: Any) -> str:
    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        is_function = inspect.isfunction(parameter.default)
        default = None if is_function else parameter.default
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    shown = [plain(each) for each in parameters if each.name not in ("self", "cls")]
    return f"{name}{inspect.Signature(shown)}"


def prose(docstring: str | None) -> str:
    text = inspect.cleandoc(docstring or "")
    text = re.sub(r"^    (\w+): ", r"- `\1`: ", text.replace("Args:\n", ""), flags=re.MULTILINE)
    return re.sub(r"\n {4,}", "\n  ", re.sub(r"Returns:\n +", "Returns: ", text))


def options(kind: type[Options]) -> Iterator[tuple[str, str]]:
    """Those that the class adds to its parent's, or gives another default."""
    parent = kind.__base__
    known = list(parent().describe()) if parent and parent is not Options else []
    for name, default, about in kind().describe():
        if (name, default, about) not in known:
            yield f"{name} = {default!r}", about


def fields(kind: type) -> Iterator[tuple[str, str]]:
    """Each annotated field with its comments, from the same line and from those above it."""
    if not (dataclasses.is_dataclass(kind) or issubclass(kind, tuple)):
        return
    source = inspect.getsource(kind)
    lines = source.splitlines()
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            first = node.lineno - 1
            while lines[first - 1].lstrip().startswith("#"):
                first -= 1
            comments = (line.partition("# ")[2] for line in lines[first : node.end_lineno])
            yield node.target.id, " ".join(filter(None, comments))


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
