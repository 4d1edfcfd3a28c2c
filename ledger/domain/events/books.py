"""What the books hold beside charges, and what auditors do."""
