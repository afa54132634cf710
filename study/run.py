"""`python -m study.run`"""

from study.cli import main

if __name__ == "__main__":
    raise SystemExit(main(command="run"))
