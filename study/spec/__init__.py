"""YAML to a checked study."""
