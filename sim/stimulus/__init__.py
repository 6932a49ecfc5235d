"""Directed and random queries, stream traffic and the scoreboard."""
