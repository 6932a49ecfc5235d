"""The reports of a generated core."""
