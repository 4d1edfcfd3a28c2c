"""Carries out each payment's next step at the provider."""
