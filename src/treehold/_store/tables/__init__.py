"""The rows and the SQL of each table."""
