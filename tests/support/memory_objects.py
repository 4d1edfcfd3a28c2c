"""The sandbox's objects in memory, for tests that make thousands of sandboxes."""

from collections import defaultdict

from ledger.providers.stripe.sandbox.object_store import parent_of


class MemoryObjectStore:
    def __init__(self):
        self._kinds = defaultdict(dict)
        self._number = 0

    def next_number(self):
        self._number += 1
        return self._number

    def put(self, item):
        self._kinds[item["object"]][item["id"]] = item

    def get(self, kind, item_id):
        return self._kinds[kind].get(item_id)

    def remove(self, kind, item_id):
        self._kinds[kind].pop(item_id, None)

    def newest_first(self, kind, charge=None, before_id=None):
        for item in reversed(list(self._kinds[kind].values())):
            if charge in (None, parent_of(item)) and (before_id is None or item["id"] < before_id):
                yield item
