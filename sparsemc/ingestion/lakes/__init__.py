"""Delta and Iceberg tables. Their own libraries say what a table holds, and its files are read like any Parquet."""
