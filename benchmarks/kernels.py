"""Compiling for an H100 without one, and counting what the optimised program launches."""

import dataclasses
import re
from typing import Any

from jax.experimental import topologies

# The card's public figures, in XLA's text format.
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 84929347584
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"
dnn_version_info { major: 9 minor: 7 }
runtime_version { major: 12 minor: 9 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""
FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}  # These launch nothing.
COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
OPERATION = re.compile(r" = .*?[\]})] ([a-z][\w-]*)\(")


def described_card() -> Any:
    """A device to compile for. It needs JAX's CUDA plugin, but no driver."""
    card = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    return card.devices[0]


@dataclasses.dataclass(frozen=True)
class Cost:
    """Of one pass through some code, in which each loop of unknown length turns once."""

    kernels: int = 0
    waits: int = 0  # for the host: at a branch, and at each test of such a loop
    decisions: int = 0  # branches and such loops, as they stand in the code

    def __add__(self, other: Cost) -> Cost:
        return Cost(*map(sum, zip(*map(dataclasses.astuple, (self, other)), strict=True)))

    def __mul__(self, turns: int) -> Cost:
        return Cost(self.kernels * turns, self.waits * turns, self.decisions)


class Program:
    """The text of an optimised HLO module."""

    def __init__(self, text: str) -> None:
        found = COMPUTATION.findall(text)
        self.lines = {name: body.splitlines() for _, name, body in found}
        (self.entry,) = (name for entry, name, _ in found if entry)

    def cost(self, computation: str) -> Cost:
        return sum(map(self._cost, self.lines[computation]), Cost())

    def turn_of(self, scope: str) -> Cost:
        """One turn of the loop that stands directly under this `jax.named_scope`."""
        return self.cost(self.loop_body(scope))

    def loop_body(self, scope: str) -> str:
        pattern = re.compile(rf'op_name="[^"]*\b{scope}\)*/while"')
        loops = (line for lines in self.lines.values() for line in lines if " while(" in line)
        (body,) = (_called(line, "body") for line in loops if pattern.search(line))
        return body

    def _cost(self, line: str) -> Cost:
        operation = _operation(line)
        if operation == "while":
            body = self.cost(_called(line, "body"))
            if turns := re.search(r'"known_trip_count":\{"n":"(\d+)"', line):
                return body * int(turns[1])
            test = self.cost(_called(line, "condition")) + Cost(waits=1)
            return body + test * 2 + Cost(decisions=1)
        if operation == "conditional":
            names = re.findall(r"%([\w.-]+)", line.partition("_computation")[2])
            longest = max(map(self.cost, names), key=lambda cost: cost.kernels)
            return longest + Cost(waits=1, decisions=1)
        if operation == "call":
            return self.cost(_called(line, "to_apply"))
        return Cost(kernels=int(operation not in FREE))


def _operation(line: str) -> str:
    return OPERATION.findall(line)[0]


def _called(line: str, role: str) -> str:
    return re.findall(rf"\b{role}=%([\w.-]+)", line)[0]
