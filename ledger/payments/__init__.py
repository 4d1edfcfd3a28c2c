"""Commands on payments, and recording what the provider did."""
