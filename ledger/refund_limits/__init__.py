"""What a key may refund by itself in a day, and the approval of the rest."""
