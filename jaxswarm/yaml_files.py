"""Reading the YAML files that users write."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from jaxswarm.checks import DOTTED_THOUSANDS, InputError

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 1_000_000  # With aliases written out: a few hundred bytes can stand for billions.
# Text that was copied from a page may hold non-breaking and other spaces, which YAML takes for
# letters. Those inside a word or a number are left, for the checks to refuse.
ODD_SPACE = "[\u00a0\u2000-\u200b\u202f\u205f\u3000]"
ODD_SPACES = rf"(?<!\w){ODD_SPACE}+|{ODD_SPACE}+(?!\w)"


def read_mapping(path: str | os.PathLike[str]) -> dict[Any, Any]:
    """The one mapping in a YAML file, or an `InputError` naming the file and the cause.

    Numbers may come back as text (`"3"`, `1e-2`), so pass values through `checks`.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes")
    try:
        mapping = yaml.load(content, _Loader)  # From bytes, PyYAML finds the encoding itself.
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path} is not YAML text ({error.reason} at position {error.position}); "
            "save it as UTF-8"
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}{line}: {cause}") from None
    if not isinstance(mapping, dict):
        found = "is empty" if mapping is None else "holds a list or a single value"
        raise InputError(f"{path} {found}; expected lines of `key: value`")
    return mapping


def _plain_spaces(found: re.Match[str]) -> str:
    return " " * len(found[0].replace("\u200b", ""))  # That one has no width.


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Bounds the depth and size of a document, and refuses repeated keys."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.buffer = re.sub(ODD_SPACES, _plain_spaces, self.buffer)
        self.depth = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # (values, levels) of finished nodes

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        if self.depth == MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} deep", mark)
        self.depth += 1
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            self.extents[node] = self._measure(node)
        elif node not in self.extents:
            raise _refusal("an alias stands inside its own anchor", mark)
        values, levels = self.extents[node]
        if values > MAX_VALUES or self.depth + levels > MAX_DEPTH:
            raise _refusal(f"aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels", mark)
        return node

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value) // 32, 1  # Long text counts by its length.
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        extents = [self.extents[child] for child in children]
        return 1 + sum(e[0] for e in extents), 1 + max((e[1] for e in extents), default=0)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("a key must be a name", key.start_mark)
            if key.value in seen:
                raise _refusal(f"the key {key.value!r} is repeated", key.start_mark)
            seen.add(key.value)
        return node

    def construct_plain(self, node: yaml.ScalarNode) -> Any:
        """A flag, a decimal number or text. YAML 1.1 would read 010 as 8, and 1:30 as 90."""
        text = self.construct_scalar(node)
        for convert in () if DOTTED_THOUSANDS.fullmatch(text) else (int, float):
            try:
                return convert(text)
            except ValueError:
                continue
        return self.bool_values.get(text.lower(), text)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_plain)
