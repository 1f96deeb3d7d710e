"""Cases in tables: CSV and Excel files become rows, and rows become records of our format."""
