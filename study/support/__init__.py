"""Plumbing that several parts share. It knows nothing of studies."""
