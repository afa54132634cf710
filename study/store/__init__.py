"""The run cache and the Parquet tables, on any fsspec file system."""
