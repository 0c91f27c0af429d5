"""The same as `shardsmith compile`."""

import sys

from shardsmith.cli import main

if __name__ == "__main__":
    main(["compile", *sys.argv[1:]])
