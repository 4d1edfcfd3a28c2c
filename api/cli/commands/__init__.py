"""One module for each subject, each with a Typer `app` that `program.py` lists.

All are loaded for every command, so each imports what is slow to load (FastAPI, Stripe, Dramatiq) only when run.
"""
