"""The frozen pytrees that tasks, policies and learners are, and the names of a tree's leaves."""

import dataclasses
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
from flax import struct


def static(**options: Any) -> Any:
    """A dataclass field that is not a pytree leaf. Changing its value recompiles."""
    return struct.field(pytree_node=False, **options)


@dataclass_transform(frozen_default=True)
class Node:
    """Makes each subclass a frozen dataclass and a pytree.

    Like `flax.struct.PyTreeNode`, but the class is part of the tree's structure. JAX may take
    two registered dataclasses with the same fields for one, and run the other's methods.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        # A field may take the name of an inherited method or property, which is no default for it.
        types = get_annotations(cls, format=Format.FORWARDREF).items()
        members = [
            n for n, kind in types if "ClassVar" not in str(kind) and _is_member(cls.__base__, n)
        ]
        for name in members:
            setattr(cls, name, vars(cls).get(name, dataclasses.field()))
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))
        for name in members:
            setattr(cls, name, vars(cls).get(name))
        leaves = [field.name for field in fields if field.metadata.get("pytree_node", True)]
        fixed = [field.name for field in fields if field.name not in leaves]

        def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in leaves]
            return children, (cls, *(getattr(node, name) for name in fixed))

        def unflatten(constants: tuple[Any, ...], children: Any) -> Any:
            return cls(**dict(zip(fixed + leaves, (*constants[1:], *children), strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with other values in some fields. They are not checked."""
        return dataclasses.replace(self, **changes)


def _is_member(kind: Any, name: str) -> bool:
    found = getattr(kind, name, None)
    is_field = name in getattr(kind, "__dataclass_fields__", ())
    return not is_field and (isinstance(found, property) or inspect.isfunction(found))


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves under names such as `params/Dense_0/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def mismatch(like: Any, arrays: Mapping[str, Any]) -> str | None:
    """The first of the named `arrays` whose shape or dtype is not that in the tree `like`."""
    wanted = named_leaves(like)
    for name in sorted(wanted.keys() | arrays.keys()):
        held, needed = (_describe(leaves.get(name)) for leaves in (arrays, wanted))
        if held != needed:
            return f"{name} is {held}, but must be {needed}"
    return None


def _describe(leaf: Any) -> str:
    return "absent" if leaf is None else f"{leaf.dtype}{list(leaf.shape)}"


def num_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def is_key(leaf: Any) -> bool:
    """Whether it is a typed random key, which has no NumPy form."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def bare_keys(tree: Any) -> Any:
    """`tree`, with each typed key as its uint32 data."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)


def strong(tree: Any) -> Any:
    """`tree` with an array for each Python number, whose weak type would make JAX compile anew."""
    return jax.tree.map(lambda x: x if is_key(x) else jnp.asarray(x, jnp.result_type(x)), tree)
