"""This folder goes on the PYTHONPATH of whatever Python a run starts, of any version and environment.

So its modules use only the standard library, and have names that no user's module is likely to have.
"""
