"""Reads any tabular file as a `SourceTable`, which records each value's location in the file.

delimited, excel → header_detection → row_parser ─┐
parquet, arrays ──────────────────────────────────┴→ reader → table → column_roles
"""
