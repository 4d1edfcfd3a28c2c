"""The answer to "was I charged twice?": first the customer's position, then the words for it."""
