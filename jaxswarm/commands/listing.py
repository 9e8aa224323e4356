"""Shows the tasks, with their settings, recipes and policies."""

import argparse
import inspect
import textwrap

from jaxswarm import pretrained
from jaxswarm.commands import process
from jaxswarm.envs.registry import TASKS, make
from jaxswarm.runs import files
from jaxswarm.runs.config import LEARNERS
from jaxswarm.runs.policies import PLANNERS


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("jaxswarm list", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="default: all")
    process.leave_accelerators_alone()
    for env in [make(name) for name in parser.parse_args(argv).tasks or TASKS]:
        print(f"{env.name}: {(inspect.getdoc(env) or '').split('.')[0]}.")
        settings = inspect.signature(env.create).parameters.values()
        _show("settings", [f"{each.name}={each.default}".replace(" ", "") for each in settings])
        _show("metrics", list(env.metrics))
        _show("encoders", list(env.encoders))
        for learner in LEARNERS:
            _show(f"{learner} recipes", list(env.recipes(learner)))
        _show("baselines", list(env.baselines))
        for path in sorted(pretrained.FOLDER.glob(f"{env.name}*.npz")):
            origin = files.load_header(path)
            made = "{steps:,} steps, seed {seed}, commit {commit:.7}".format(**origin)
            _show("pretrained", [path.stem, made, origin["hardware"]])
            print(f"{'':17}{origin['command']}")
        print()
    print(f"planners: {', '.join(PLANNERS)}")


def _show(title: str, entries: list[str]) -> None:
    text = ", ".join(entries)
    print(textwrap.fill(text, 100, initial_indent=f"  {title:15}", subsequent_indent=" " * 17))
