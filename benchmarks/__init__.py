"""Our speed beside what a user would write by hand. Run `python -m benchmarks` from the checkout."""
