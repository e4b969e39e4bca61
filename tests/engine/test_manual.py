"""The manual's links, and the tutorial's commands on the simulated valley."""

import re
import shlex
from pathlib import Path

import pyogrio
import pytest

from tarnmap.core.simulation.files import write_valley

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
PAGE_PATTERNS = ("*.md", "docs/*.md", "models/*.md")


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_relative_link_has_a_target():
    broken_links = []
    for page_path in (path for pattern in PAGE_PATTERNS for path in REPOSITORY_ROOT.glob(pattern)):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page_path.read_text("utf-8")):
            file_name, _, anchor = link.partition("#")
            target_path = page_path.parent / (file_name or page_path.name)
            if not target_path.exists() or (anchor and anchor not in list_anchors(target_path)):
                broken_links.append(f"{page_path.name}: {link}")
    assert not broken_links


def test_tutorial_commands_find_the_growth_and_the_outburst(run_cli, tmp_path):
    surfaces = write_valley(tmp_path)
    tutorial = (REPOSITORY_ROOT / "docs/tutorial.md").read_text("utf-8")
    for command in re.findall(r"^tarnmap (.*)", tutorial, re.MULTILINE):
        run_cli(*shlex.split(command))

    change = pyogrio.read_dataframe("2024_change.gpkg", layer="change")
    grown_lake, drained_lake = change.nlargest(2, "area_first_km2").itertuples()
    assert (grown_lake.change, drained_lake.change) == ("grown", "gone")
    first_km2, last_km2 = (surface.lake_fraction.sum() / 1e4 for surface in surfaces)
    assert change["area_first_km2"].sum() == pytest.approx(first_km2, rel=0.1)
    assert change["area_last_km2"].sum() == pytest.approx(last_km2, rel=0.1)

    lakes = pyogrio.read_dataframe("2024_hazard.gpkg", layer="lakes")
    top_lake = lakes.nsmallest(1, "hazard_rank")
    assert top_lake[["lake_id", "glacier_relation", "dam", "surface"]].to_numpy().tolist() == [
        [grown_lake.lake_id, "ice_contact", "moraine", "partly_frozen"]
    ]
    report = (tmp_path / "2024.html").read_text("utf-8")
    assert "Lower village" in report
    assert "Summer pasture" not in report  # it is below the drained lake only
