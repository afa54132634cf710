"""`python -m study.predict`, and `load_model`."""

from study.cli import main
from study.cli.predict import load_model

__all__ = ["load_model"]

if __name__ == "__main__":
    raise SystemExit(main(command="predict"))
