"""The one training loop, and what a finished run leaves."""
