"""The manual keeps up with the product."""

import re

from api.settings import Settings
from tests.support.repository import DOCS, ROOT

README = ROOT / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """Each as its file and its anchor, which may be empty."""
    found = re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", prose(page))
    return {((page.parent / path).resolve() if path else page, anchor) for path, anchor in found}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_setting_has_a_row():
    names = re.findall(r"^\|([^|]+)\|", (DOCS / "reference/settings.md").read_text(), re.MULTILINE)
    documented = set(re.findall(r"`([A-Z_]+)`", " ".join(names)))

    assert {name.upper() for name in Settings.model_fields} - documented == set()


def test_every_link_leads_to_a_file_and_its_heading():
    broken = [
        (page.name, file.name, anchor)
        for page in [README, ROOT / "CHANGELOG.md", *PAGES]
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {file for file, _ in links(README)} == set()


def test_every_path_that_the_internals_name_exists():
    text = "".join(page.read_text() for page in (DOCS / "internals").glob("*.md"))
    paths = set(re.findall(r"(?<![\w/])(?:api|ledger|projections|migrations|tests|benchmarks)/[\w/.]*\w", text))

    assert paths
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_the_walk_through_a_charge_names_what_each_file_defines():
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \|", (DOCS / "internals/one-charge.md").read_text(), re.MULTILINE)
    missing = [
        (path, part)
        for path, name in rows
        for part in name.split(".")
        if not re.search(rf"(def|class) {part}\b", (ROOT / path).read_text())
    ]

    assert rows
    assert missing == []
