"""The built-in trainable: question answering with the zoo. `trainable.qa` is its entry."""
