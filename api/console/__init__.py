"""The console: pages for support agents, engineers on call and auditors."""
