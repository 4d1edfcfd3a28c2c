"""Stripe's PaymentIntents API."""
