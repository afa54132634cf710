"""Records, files, events and tables, on any fsspec file system."""
