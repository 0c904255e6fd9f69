"""`python -m context_mode`."""

from context_mode.cli.main import main

if __name__ == "__main__":
    main(prog_name="context-mode")
