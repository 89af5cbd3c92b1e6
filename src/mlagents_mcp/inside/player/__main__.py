"""Starts one of the games, as in `python __main__.py --game race`, from wherever this folder has been copied."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    folder = Path(__file__).absolute().parent
    sys.path[0] = str(folder.parent)
    importlib.import_module(f"{folder.name}.games").main()
