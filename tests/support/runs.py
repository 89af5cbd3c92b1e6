"""Run folders as a trainer started by hand leaves them."""

import json
import os

import yaml

from mlagents_mcp.metrics.series import EPISODE_LENGTH, REWARD
from support.checkpoints import model_bytes, weights_bytes
from support.events import write_events
from support.unity import write_model

START = 1_700_000_000.0
PEAKED = [0, 0, 0, 5, 5, 5, 5, 5, 1, 1, 1, 1, 1, 1]


def write_checkpoint(run, behavior, step, when=START + 1000, **shape):
    folder = run / behavior
    model = folder / f"{behavior}-{step}.onnx"
    write_model(model, **shape)
    model.with_name(f"{model.name}.meta").unlink()
    model.write_bytes(model_bytes(model.read_bytes(), f"{run.name} {step}"))
    for path in (model.with_suffix(".pt"), folder / "checkpoint.pt"):
        path.write_bytes(weights_bytes(step))
    for path in (model, model.with_suffix(".pt")):
        os.utime(path, (when, when))
    return model


def write_run(
    run,
    rewards=(0.1, 0.2, 0.3),
    *,
    behavior="Seeker",
    checkpoints=None,
    max_steps=None,
    exited=True,
    start=START,
    extra=None,
    settings=None,
    top=None,
    **shape,
):
    """A summary every 1,000 steps. By default it has one checkpoint, at its end, and has reached max_steps."""
    last, end = 1000 * len(rewards), start + 10 * len(rewards) + 1
    summaries = [
        (
            1000 * (n + 1),
            {REWARD: reward, EPISODE_LENGTH: 20} | {key: values[n] for key, values in (extra or {}).items()},
        )
        for n, reward in enumerate(rewards)
    ]
    write_events(run / behavior, summaries, start=start)
    steps = [last] if checkpoints is None else checkpoints
    models = [write_checkpoint(run, behavior, step, end, **shape) for step in steps]
    if exited:
        listed = [
            {"steps": step, "file_path": f"results\\old\\{model.name}", "reward": None, "creation_time": end}
            for step, model in zip(steps, models, strict=True)
        ]
        (run / f"{behavior}.onnx").write_bytes(models[-1].read_bytes())
        (run / "run_logs").mkdir(exist_ok=True)
        (run / "run_logs/training_status.json").write_text(
            json.dumps({behavior: {"checkpoints": listed, "final_checkpoint": listed[-1]}})
        )
        usual = {
            "trainer_type": "ppo",
            "max_steps": max_steps or last,
            "network_settings": {"hidden_units": 32, "num_layers": 2},
        }
        (run / "configuration.yaml").write_text(
            yaml.safe_dump({"behaviors": {behavior: usual | (settings or {})}, **(top or {})})
        )
    return run
