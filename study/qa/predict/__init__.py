"""Answering new questions with a finished run."""
