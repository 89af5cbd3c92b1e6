import json
import os
import subprocess
from functools import reduce

from checks.test_config import CLEAN, CRASHES_LATER, MISREAD, REJECTED

from mlagents_mcp.base.findings import errors
from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.trainer.config import schema
from mlagents_mcp.trainer.config.document import read
from mlagents_mcp.trainer.config.settings import behavior_names, behavior_settings, parse_hyperparameter_text
from mlagents_mcp.trainer.config.values import dump, merge

PARSE_EACH = """
import json, pathlib, sys, yaml
from mlagents.trainers import learn, settings, stats

def verdict(path):
    settings.TrainerSettings.default_override = None
    try:
        options = learn.parse_command_line([str(path)])
    except Exception:
        return None
    printed = {name: stats._dict_to_str(each.as_dict(), 0) for name, each in options.behaviors.items()}
    return {"saved": yaml.dump(options.as_dict()), "printed": printed}

folder = pathlib.Path(sys.argv[1])
(folder / "verdicts.json").write_text(json.dumps({path.name: verdict(path) for path in folder.glob("*.yaml")}))
"""

ODD_VALUES = [None, "two words", "1e2", "64", 2.5, True, [1], {}]


def paths_in(section, above):
    for name, option in section.options.items():
        yield (*above, name)
        yield from paths_in(option, (*above, name))


def every_option_with_odd_values():
    # The parser lets odd values of encoding_size and device through, and the trainer crashes on them later.
    paths = [("ppo", keys) for keys in paths_in(schema.BEHAVIOR, ("behaviors", "A")) if keys[-1] != "encoding_size"]
    paths += [("ppo", keys) for keys in paths_in(schema.RUN, ()) if keys[-1] != "device"]
    for trainer, section in schema.HYPERPARAMETERS.items():
        paths += [(trainer, keys) for keys in paths_in(section, ("behaviors", "A", "hyperparameters"))]
    for trainer, keys in paths:
        demo = {"demo_path": "a.demo"}
        own = {"trainer_type": trainer, "behavioral_cloning": demo, "reward_signals": {"gail": demo}}
        for value in ODD_VALUES:
            if keys[-1] != "trainer_type" or value not in ("1e2", "64"):  # a plugin could have these names
                yield dump(merge({"behaviors": {"A": own}}, reduce(lambda inner, key: {key: inner}, keys[::-1], value)))


def test_verdicts_and_resolved_settings_match_the_trainers(trainer_python, tmp_path):
    texts = [text for text, _, _ in REJECTED + CRASHES_LATER + MISREAD] + CLEAN + list(every_option_with_odd_values())
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.yaml").write_text(text, encoding="utf-8")
    environment = {**os.environ, "PYTHONUTF8": "1"}
    subprocess.run([trainer_python, "-c", PARSE_EACH, tmp_path], env=environment, check=True, timeout=600)
    verdicts = json.loads((tmp_path / "verdicts.json").read_text())

    wrong = []
    crashes = {text for text, _, _ in CRASHES_LATER}
    for index, text in enumerate(texts):
        document, verdict = read(tmp_path / f"{index}.yaml"), verdicts[f"{index}.yaml"]
        we_reject = bool(errors(check_config(document, has_build=False))) and text not in crashes
        if we_reject != (verdict is None):
            wrong.append(text)
        if verdict and text not in crashes:
            (tmp_path / "configuration.yaml").write_text(verdict["saved"])
            saved = read(tmp_path / "configuration.yaml", saved=True).data["behaviors"]
            if {name: behavior_settings(document.data, name) for name in behavior_names(document.data)} != saved:
                wrong.append(text)
        if text in CLEAN:
            printed = {name: parse_hyperparameter_text(block) for name, block in verdict["printed"].items()}
            assert printed == saved, text
    assert wrong == []
