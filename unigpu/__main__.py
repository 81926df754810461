"""`python -m unigpu`, which is the same as the `unigpu` command."""

from unigpu._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
