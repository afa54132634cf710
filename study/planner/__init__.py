"""From the spec and the stored results to what should train next. The only code that knows Optuna."""
