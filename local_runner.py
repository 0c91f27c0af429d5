"""The same as `shardsmith run`."""

import sys

from shardsmith.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
