"""Money, times, codes and files, as people read them."""
