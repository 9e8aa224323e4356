"""The `jaxswarm` command. It offers every module command, even where a `train.py` hides them."""

import argparse
import gc
import importlib
import sys

# name -> (module, its leading arguments, what it does). Imported on use, so help needs no JAX.
COMMANDS = {
    "list": (".listing", (), "show the tasks, with their settings, recipes and policies"),
    "ppo": (".training", ("ppo",), "train with PPO (python -m train.ppo)"),
    "dqn": (".training", ("dqn",), "train with Dueling Double DQN (python -m train.dqn)"),
    "run": (".evaluation", (), "score policies on the same episodes (python -m eval.run)"),
    "sweep": (".sweep", (), "score policies over settings or checkpoints (python -m eval.sweep)"),
    "watch": (".watch", (), "write an episode as a GIF or a player (python -m eval.watch)"),
    "report": (".report", (), "compare runs' learning curves (python -m eval.report)"),
    "reproduce": (
        "eval.reproduction.command",
        (),
        "redo the published tables (python -m eval.reproduce)",
    ),
}
# So that `jaxswarm train ppo` and `jaxswarm eval.run` work as well.
PACKAGES = ("train", "eval")
# New objects. At Python's own 700, imports and tracing spend a quarter of their time collecting.
COLLECT_AFTER = 1_000_000


def main(argv: list[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    package, _, name = words[0].partition(".")
    if package in PACKAGES:
        words[:1] = [name] if name else []
    parser = argparse.ArgumentParser(
        "jaxswarm",
        usage="jaxswarm COMMAND [OPTION ...]",
        description="Multi-drone tasks and compiled learners. Each command has its own --help.",
        epilog="commands:\n" + "\n".join(f"  {n:11}{entry[2]}" for n, entry in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    run(parser.parse_args(words[:1]).command, words[1:])


def run(command: str, argv: list[str] | None = None) -> None:
    gc.set_threshold(COLLECT_AFTER)
    module, leading, _ = COMMANDS[command]
    importlib.import_module(module, __package__).main(*leading, argv)
