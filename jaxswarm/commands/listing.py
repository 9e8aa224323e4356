"""Shows the tasks, with their settings, recipes and policies."""

import argparse
import inspect
import textwrap

from jaxswarm import pretrained
from jaxswarm.commands import arguments, process
from jaxswarm.envs.contract import keywords
from jaxswarm.envs.registry import TASKS, make
from jaxswarm.policies.loading import PLANNERS
from jaxswarm.registry import REGISTERED
from jaxswarm.runs import files
from jaxswarm.runs.config import LEARNERS


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("jaxswarm list", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="default: all")
    process.leave_accelerators_alone()
    arguments.add_imports(parser)
    args = parser.parse_args(argv)
    arguments.import_modules(args.modules)
    for env in [make(name) for name in args.tasks or TASKS]:
        print(f"{env.name}: {(inspect.getdoc(env) or '').split('.')[0]}.")
        settings = keywords(type(env)).items()
        _show("settings", [f"{name}={value}".replace(" ", "") for name, value in settings])
        _show("metrics", list(env.metrics))
        _show("encoders", list(env.encoders))
        for name, learner in LEARNERS.items():
            _show(f"{name} recipes", list(learner.recipes(env)))
        _show("baselines", list(env.baselines))
        for path in sorted(pretrained.FOLDER.glob(f"{env.name}*.npz")):
            origin = files.load_header(path)
            made = "{steps:,} steps, seed {seed}, commit {commit:.7}".format(**origin)
            _show("pretrained", [path.stem, made, origin["hardware"]])
            print(f"{'':17}{origin['command']}")
        print()
    for kind in ("learner", "network", "encoder", "optimizer"):
        if REGISTERED[kind]:
            print(f"{kind}s: {', '.join(REGISTERED[kind])}")
    print(f"planners: {', '.join(PLANNERS)}")


def _show(title: str, entries: list[str]) -> None:
    text = ", ".join(entries)
    print(textwrap.fill(text, 100, initial_indent=f"  {title:15}", subsequent_indent=" " * 17))
