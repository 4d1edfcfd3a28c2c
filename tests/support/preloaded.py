"""All that a forked program may import, loaded once in the process that it is forked from."""

import gc
import importlib
import pkgutil

import api

gc.disable()  # the program turns it on again
for module in pkgutil.walk_packages(api.__path__, "api."):
    importlib.import_module(module.name)
for name in ("alembic.command", "alembic.config", "ledger.providers.stripe.client", "tests.support.forked"):
    importlib.import_module(name)
gc.freeze()
