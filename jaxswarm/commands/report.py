"""Compares runs of one task: their curves over seeds, and their final results."""

import argparse
from pathlib import Path

from jaxswarm.commands import arguments, process
from jaxswarm.runs import files

SUFFIXES = (".png", ".pdf", ".svg")


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m eval.report", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders")
    parser.add_argument(
        "--out",
        default="report.png",
        metavar="FILE",
        help=f"for the curves: {', '.join(SUFFIXES)} (default: report.png)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    arguments.add_imports(parser)
    args = parser.parse_args(argv)
    arguments.import_modules(args.modules)

    from jaxswarm.viewing import compare, output  # Only now, so that --help is quick.

    out = output.claim(Path(args.out), SUFFIXES, args.overwrite)
    comparison = compare(*args.runs)
    comparison.print()
    with files.atomic(out) as file:
        comparison.figure.savefig(file, format=out.suffix[1:].lower())
    print(f"wrote {out}")
