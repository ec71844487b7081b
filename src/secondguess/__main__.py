"""``python -m secondguess`` is the ``secondguess`` command."""

from secondguess.cli.main import main

if __name__ == "__main__":
    main()
