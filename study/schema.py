"""`python -m study.schema`"""

from study.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="schema"))
