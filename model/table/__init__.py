"""Reads CSV, Parquet and spreadsheet files into columns. docs/data.md gives the rules."""

from .reader import Batches, Table, read_batches, read_for_model, read_table
from .source import Source

__all__ = ["Batches", "Source", "Table", "read_batches", "read_for_model", "read_table"]
