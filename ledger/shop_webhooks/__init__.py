"""Telling the shop about each event in the log, by the Standard Webhooks specification."""
