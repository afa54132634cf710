"""Placing and retrying runs on Ray Tune and Ray Train, and the worker. The only code that knows Ray."""
