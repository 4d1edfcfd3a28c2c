"""What a provider's word means for a payment."""
