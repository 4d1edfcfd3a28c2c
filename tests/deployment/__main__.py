"""Runs the manual's recipes and its proxy. They download PostgreSQL and need nginx, so `pytest` leaves them out."""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    here = Path(__file__).parent
    sys.exit(pytest.main(["-n0", str(here / "recipes.py"), str(here / "proxy.py"), *sys.argv[1:]]))
