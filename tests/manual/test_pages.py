"""The manual keeps up with the product."""

import re

from api.settings import Settings
from tests.support.repository import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def files_linked_from(page):
    targets = re.findall(r"\]\((?!https?://)([^)#]+)", page.read_text())
    return {(page.parent / target).resolve() for target in targets}


def test_every_setting_has_a_row():
    names = re.findall(r"^\|([^|]+)\|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    documented = set(re.findall(r"`([A-Z_]+)`", " ".join(names)))

    assert {name.upper() for name in Settings.model_fields} - documented == set()


def test_every_link_leads_to_a_file():
    linked = {file for page in [README, *PAGES] for file in files_linked_from(page)}

    assert {file for file in linked if not file.exists()} == set()


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES} - files_linked_from(README) == set()
