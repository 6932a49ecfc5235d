"""The `fractile` command: argument parsing and printing around `fractile.flow`."""
