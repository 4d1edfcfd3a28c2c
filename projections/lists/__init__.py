"""Orders, charges, refunds and disputes as lists: one set of filters, as pages or as a whole."""
