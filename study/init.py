"""`python -m study.init`"""

from study.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="init"))
