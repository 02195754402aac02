"""The rules of the books, as functions from Arrow tables to Arrow tables. No I/O and no clock."""
