"""What a policy is made of: an encoder, a network and its fields. A saved policy carries this."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import flax.linen as nn

from jaxswarm import checks, registry
from jaxswarm.envs.contract import Env
from jaxswarm.networks import network  # noqa: F401  # Registers the built-in ones.
from jaxswarm.options import Options, check_of, derived, is_plain, option
from jaxswarm.registry import Part

FROM_TASK = ("num_agents", "num_actions")  # A network's fields of these names are the task's.
FLAX_FIELDS = ("parent", "name")


def _encoder(name: str, value: Any) -> Any:
    if not (value is None or isinstance(value, str) or callable(value)):
        raise checks.InputError(f"{name} must be a name or a function, not {value!r}")
    return None if checks.is_none(value) else value


def _network(name: str, value: Any) -> Part:
    return registry.part("network", value)


class NetworkConfig(Options):
    """The network's own fields are options here too, and can be read as attributes."""

    encoder: Any = option(None, "the task's, or a registered one; none: its first", _encoder)
    body: Any = option("dense", "the network: one that `jaxswarm list` shows", _network)
    temperature: float = option(0.0, "of the trained policy; 0: greedy", checks.number, 0, 100)
    arguments: tuple[tuple[str, Any], ...] = derived(())  # the fields that were given

    def override(self, values: Mapping[str, Any], prefix: str = "") -> Self:
        config = self._with_body(values["body"]) if "body" in values else self
        own, fields = self.fields(), config._network_fields()
        names = [prefix + name for name in (*own, *fields)]
        checks.known_keys("option", (prefix + name for name in values), names)
        arguments = dict(config.arguments)
        for name in fields.keys() & values.keys():
            arguments[name] = check_of(fields[name])(prefix + name, values[name])
        config = config.replace(arguments=tuple(sorted(arguments.items())))
        rest = {name: values[name] for name in own.keys() & values.keys() - {"body"}}
        return Options.override(config, rest, prefix)

    def for_task(self, env: Env) -> Self:
        """With the encoder that it means on this task, under a name that a run can save."""
        encoder = self.encoder or next(iter(env.encoders))
        for name, function in env.encoders.items():
            if encoder is function or (type(encoder) is str and encoder == name):
                return self.replace(encoder=name)
        return self.replace(encoder=registry.part("encoder", encoder, taken=env.encoders))

    def encoder_on(self, env: Env) -> Callable[[Env, Any], Any]:
        encoder = self.for_task(env).encoder
        return encoder.value if isinstance(encoder, Part) else env.encoders[encoder]

    def build(self, env: Env) -> nn.Module:
        """The Flax module."""
        source, fields = self._source, self._network_fields()
        values = {name: getattr(env, name) for name in FROM_TASK if name in _field_names(source)}
        if isinstance(source, nn.Module):
            return source.clone(**values)
        given = dict(self.arguments)
        for name, field in fields.items():
            if name in given:
                values[field.name] = given[name]
            elif field.default is field.default_factory:  # Both are missing.
                raise checks.InputError(f"the network {self.body} needs a value for network.{name}")
        return source(**values)

    def trait(self, name: str) -> Any:
        """An optional field or class attribute of the network, such as `central_critic`."""
        return dict(self.arguments).get(name, getattr(self._source, name, False))

    def to_document(self) -> dict[str, Any]:
        return {name: value for name, value, _ in self.describe()}

    def describe(self, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        yield from super().describe(prefix)
        given = dict(self.arguments)
        for name, field in self._network_fields().items():
            if is_plain(value := given.get(name, field.default)):
                yield prefix + name, value, field.metadata.get("about", "")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (document := self.to_document()):
            raise AttributeError(name)
        return document[name]

    @property
    def _source(self) -> Any:
        """The network's class, or a module whose fields could not be saved."""
        return registry.part("network", self.body).value

    def _network_fields(self) -> dict[str, dataclasses.Field[Any]]:
        """Those that are options, by the option's name."""
        return {} if isinstance(self._source, nn.Module) else _options(self._source)

    def _with_body(self, given: Any) -> Self:
        """A module becomes its class and its fields. Fields that two classes inherit carry over."""
        values = None
        if isinstance(given, nn.Module) and not _is_registered(given):
            pairs = (
                (name, field, getattr(given, field.name)) for name, field in _options(given).items()
            )
            values = {name: x for name, field, x in pairs if x is not field.default}
            if all(map(is_plain, values.values())):
                given = type(given)
            else:
                values = {}
        config, before = (
            self.replace(body=_network("body", given), arguments=()),
            self._network_fields(),
        )
        if values is None:
            after = config._network_fields()
            values = {name: x for name, x in self.arguments if after.get(name) is before[name]}
        return config.override(values, "network.")


def _options(module: Any) -> dict[str, dataclasses.Field[Any]]:
    fields = (f for f in dataclasses.fields(module) if f.name not in FROM_TASK + FLAX_FIELDS)
    return {field.metadata.get("alias") or field.name: field for field in fields if field.init}


def _field_names(module: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(module)]


def _is_registered(module: nn.Module) -> bool:
    return any(value is module for value in registry.REGISTERED["network"].values())
