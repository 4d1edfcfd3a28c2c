"""Card providers, behind one interface."""
