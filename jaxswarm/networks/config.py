"""What a network is made of. A saved policy carries this."""

import jax

from jaxswarm import checks
from jaxswarm.options import Options, option, optional, sizes

MAX_WIDTH = 16_384
BODIES = ("dense", "sets", "convnext", "convnext_small")
PRECISIONS = ("float32", "bfloat16", "auto")  # auto: bfloat16 on an accelerator


def _text(name: str, value: object) -> str:
    return str(value)


class NetworkConfig(Options):
    """Features → body → shared layers → GRU → a head for scores and a head for the value."""

    encoder: str | None = option(None, "the task's encoder; none: its first", optional(_text))
    body: str = option("dense", f"reads the features: {', '.join(BODIES)}", checks.choice, BODIES)
    entity_widths: tuple[int, ...] = option((32,), "layers on each entity", sizes, MAX_WIDTH)
    shared_widths: tuple[int, ...] = option((), "layers below both heads", sizes, MAX_WIDTH)
    gru_width: int = option(0, "recurrent memory; 0: none", checks.integer, 0, MAX_WIDTH)
    policy_widths: tuple[int, ...] = option(
        (64, 64), "layers of the scores' head", sizes, MAX_WIDTH
    )
    value_widths: tuple[int, ...] = option((64, 64), "layers of the value's head", sizes, MAX_WIDTH)
    central_critic: bool = option(False, "the value also reads the global state", checks.flag)
    joint_actions: bool = option(False, "one score per joint action (DQN)", checks.flag)
    activation: str = option("relu", "relu or tanh", checks.choice, ("relu", "tanh"))
    init: str = option("scaled", "scaled, or torch: PyTorch's", checks.choice, ("scaled", "torch"))
    precision: str = option(
        "float32", f"of layers: {', '.join(PRECISIONS)}", checks.choice, PRECISIONS
    )
    temperature: float = option(0.0, "of the trained policy; 0: greedy", checks.number, 0, 100)

    @property
    def dtype(self) -> str:
        """What layers compute in. Weights stay float32, so a policy runs on any device."""
        if self.precision != "auto":
            return self.precision
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"
