"""Parses tables and Parquet files, and applies a plan to their rows."""
