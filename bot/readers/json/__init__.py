"""JSON that is no table, and how JSON text is edited in place."""
