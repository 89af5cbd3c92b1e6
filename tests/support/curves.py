"""Turns the sample curves into run folders."""

import json

from support.events import printed, write_events
from support.runs import START


def write_sample_curve(run, path):
    """Returns its label."""
    sample = json.loads(path.read_text())
    settings = {key: sample[key] for key in ("trainer_type", "max_steps", "summary_freq") if sample[key]}
    settings |= {"self_play": {"window": 10}} if sample["self_play"] else {}
    for number, launch in enumerate(sample["launches"]):
        summaries = {}
        for tag, points in launch.items():
            for step, value in points:
                summaries.setdefault(step, {})[tag] = float("nan") if value is None else value
        write_events(run / "Agent", sorted(summaries.items()), start=START + 1e5 * number, settings=printed(settings))
    return sample["label"]
