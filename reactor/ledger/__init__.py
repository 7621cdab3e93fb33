"""The signed, append-only log, in SQLite and as an export."""
