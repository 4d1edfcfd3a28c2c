"""Where the shop wants to be told."""
