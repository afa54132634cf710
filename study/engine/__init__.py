"""Placing runs, search and progress: the only code that knows Ray and Optuna."""
