"""What `serve` does in the background.

Each module has a `ROLE` (or "every") and an `async def run(services, stop)`, which is started again if it raises.
Any number of instances may run the same chore at once.
"""
