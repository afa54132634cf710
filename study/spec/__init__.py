"""YAML to a checked study, and the study to runs."""
