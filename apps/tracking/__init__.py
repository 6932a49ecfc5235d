"""Compares the two classification losses on a source that switches. See docs/classes.md."""
