"""The manual agrees with the code."""

import re
import runpy

import pytest
from locations import ROOT

import jaxswarm
from jaxswarm.envs.registry import settings_help

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_the_reference_is_up_to_date_and_leaves_nothing_out():
    script = runpy.run_path(ROOT / "docs" / "make_reference.py")
    assert script["FILE"].read_text(encoding="utf-8") == script["page"]()
    assert [name for name in jaxswarm.__all__ if not getattr(jaxswarm, name).__doc__] == []


@pytest.mark.parametrize("task", ["search", "navigation", "defense", "recharge"])
def test_every_setting_has_help(task):
    settings = settings_help(type(jaxswarm.make(task)))
    assert settings and all(about for _, _, about in settings)


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


@pytest.mark.slow
def test_the_guide_to_your_own_parts_runs(tmp_path, monkeypatch):
    def small(env, *arguments, train=jaxswarm.train, **options):
        sizes = {"total_steps": 8192, "episodes": 8, "baselines": False, "num_evaluations": 0}
        return train(env, *arguments, **options | sizes)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaxswarm, "train", small)
    text = (ROOT / "docs" / "your-own.md").read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names["scores"].shape == (4, 10)
