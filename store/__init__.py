"""Iceberg, which is the record of truth, and ClickHouse, which follows it."""
