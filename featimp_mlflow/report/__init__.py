"""Results as people see them: charts, pages, terminal text, descriptions and CSV files."""
