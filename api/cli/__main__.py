"""The entry point."""

import gc


def main() -> None:
    # What loading makes lives for ever, and collecting meanwhile would add a quarter to every start.
    gc.disable()
    from api.cli import program

    gc.freeze()
    gc.set_threshold(20_000, 20, 100)  # long commands make many short-lived objects, which hold no cycles
    gc.enable()
    program.run()


if __name__ == "__main__":
    main()
