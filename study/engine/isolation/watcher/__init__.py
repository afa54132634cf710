"""A folder of its own, because it goes on the PYTHONPATH of whatever Python a run starts."""
