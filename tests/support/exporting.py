"""Exports a model of each game on its input, with weights as if it had trained. It runs in the trainer's Python."""

import json
import sys
from pathlib import Path

from adapting import build, scramble
from mlagents.trainers import learn

if __name__ == "__main__":
    getattr(learn, "register_trainer_plugins", lambda: None)()
    for name, game in json.load(sys.stdin).items():
        trainer, _ = build(game)
        scramble(trainer)
        trainer.model_saver.export(str(Path(name).absolute()), "A")
