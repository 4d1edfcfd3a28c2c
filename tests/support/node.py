"""Node, with the packages that `tests/package.json` pins."""

import shutil

import pytest

from tests.support.repository import ROOT

MODULES = ROOT / "tests/node_modules"


@pytest.fixture
def node(tmp_path):
    """The program. Scripts in the test's own folder can import the packages."""
    if not (found := shutil.which("node")) or not MODULES.is_dir():
        pytest.skip("This test needs Node on PATH, and its packages (npm ci --prefix tests).")
    (tmp_path / "node_modules").symlink_to(MODULES)
    return found
