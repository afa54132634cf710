"""Hyperparameter searches and ablation studies from one YAML file."""
