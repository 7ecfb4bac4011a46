"""Writes a C++ header for a DiffSL model."""

import argparse
import sys
from pathlib import Path

import charset_normalizer

from . import translate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cubby.diffsl", description=__doc__)
    parser.add_argument("source", type=Path, help="the DiffSL file")
    parser.add_argument("header", type=Path, nargs="?", help="by default, the standard output")
    parser.add_argument("--name", default="model", help="the struct's (default: %(default)s)")
    options = parser.parse_args()
    try:
        text = charset_normalizer.from_path(options.source).best()
        if text is None:
            raise ValueError("this is not a text file")
        code = translate(str(text), options.name)
        if options.header is None:
            sys.stdout.write(code)
        elif options.header.exists() and options.header.samefile(options.source):
            raise ValueError("the header would overwrite it")
        else:
            options.header.write_text(code)
    except ValueError as failure:
        sys.exit(f"{options.source}: {failure}")
    except OSError as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
