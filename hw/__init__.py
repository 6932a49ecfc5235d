"""Amaranth hardware that computes what the integer model computes. Knows no board."""
