"""What trains: a function, a command or a `Trainable`; what a run depends on, and its id."""
