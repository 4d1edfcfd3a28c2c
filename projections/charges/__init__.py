"""Finding charges. The table only says which; what is shown of them is folded from their streams."""
