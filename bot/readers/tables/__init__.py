"""Files of rows and columns: CSV and its kin, and JSON records."""
