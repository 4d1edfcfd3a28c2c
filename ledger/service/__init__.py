"""What every feature's commands share."""
