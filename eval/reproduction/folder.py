"""The folder that holds a table of results, its page and its pictures."""

from collections.abc import Sequence
from pathlib import Path

from eval.reproduction import page
from eval.reproduction.pictures import PICTURES
from eval.reproduction.points import POINTS
from jaxswarm.checks import InputError
from jaxswarm.evaluation import plots
from jaxswarm.evaluation.cells import Cell
from jaxswarm.evaluation.table import Table
from jaxswarm.runs import files

TABLE_FILE, PAGE_FILE, IMAGES = "results.json", "results.md", "images"


def read(folder: Path) -> Table:
    """The folder's table, empty if it has none. Refuses a folder where a file that we would
    replace is someone else's."""
    path, text = folder / TABLE_FILE, folder / PAGE_FILE
    if text.exists() and not text.read_bytes().startswith(page.MARK.encode()):
        raise InputError(f"{text} was not written by this command; choose another --out")
    table = Table({}, [])
    if path.exists():
        with files.reading(path):
            table = Table.from_json(path.read_bytes())
            if not table.about or table.about.keys() - POINTS:
                raise InputError(f"{path} was not written by this command; choose another --out")
    for name in (name for task in PICTURES.keys() - table.about.keys() for name in PICTURES[task]):
        if (picture := folder / IMAGES / name).exists():
            raise InputError(f"{picture} belongs to no {TABLE_FILE}; choose another --out")
    return table


def check_not_shorter(folder: Path, table: Table, cells: Sequence[Cell]) -> None:
    """A quick look must not replace rows that took longer."""
    for cell in cells:
        row = table.find(cell.env.name, cell.point, cell.name)
        if row and row.episodes > cell.num_episodes:
            raise InputError(f"{folder} has results over more episodes; choose another --out")


def update(folder: Path, new: Table) -> Table:
    """Saves the tasks of `new` in the folder's table, beside the others that it has."""
    old = read(folder)
    rows = [row for row in old.rows if row.task not in new.about] + new.rows
    about = old.about | new.about
    table = Table(
        {task: about[task] for task in POINTS if task in about},
        sorted(rows, key=lambda row: list(POINTS).index(row.task)),
    )
    files.write_text(folder / TABLE_FILE, table.to_json())
    return table


def render(folder: Path, measured: Table) -> None:
    """Writes the page and its pictures."""
    table = page.with_published(measured)
    with files.reading(folder / TABLE_FILE):
        text = page.write(table, linked=(folder / "evaluation.md").exists())
    files.write_text(folder / PAGE_FILE, text)
    (folder / IMAGES).mkdir(exist_ok=True)
    for task in table.about:
        for name, draw in PICTURES[task].items():
            with plots.plain_text(), files.atomic(folder / IMAGES / name) as file:
                draw(table).savefig(file, format="png", dpi=90)
