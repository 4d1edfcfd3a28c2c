"""A provider of our own that speaks Stripe's protocol and moves no real money."""
