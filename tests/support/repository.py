"""Where the checkout's own files are, for tests that hold the product to them."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
