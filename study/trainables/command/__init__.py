"""A program as it is, behind the trainable protocol."""

from study.trainables.command.trainable import Command

__all__ = ["Command"]
