"""Each module here has a `pages`, and is found by living here."""
