from pathlib import Path

import pytest

from mlagents_mcp.checks.config.report import MAX_FINDINGS
from mlagents_mcp.checks.config.whole import check_config
from mlagents_mcp.trainer.config.document import parse, read
from support.samples import SAMPLES, needs_samples


def behavior(*lines, trainer="ppo"):
    """The first of these is line 4."""
    return "\n".join(["behaviors:", "  Ball:", f"    trainer_type: {trainer}", *(f"    {each}" for each in lines), ""])


def parameter(value):
    return behavior() + f"environment_parameters:\n  mass: {value}\n"


def sampler(kind, values):
    return parameter(f"{{sampler_type: {kind}, sampler_parameters: {{{values}}}}}")


def lessons(criteria):
    first = f"{{name: A, value: 1, completion_criteria: {criteria}}}"
    return parameter(f"{{curriculum: [{first}, {{name: B, value: 2}}]}}")


# Each case is a config, the line of its one mistake, and words of the finding.
REJECTED = [
    ("", 1, "is empty"),
    ("# only a comment\n", 1, "is empty"),
    ("behaviors:\n", 1, "is empty"),
    ("behaviors:\n  Ball:\n", 2, "is empty"),
    ("behaviors:\n  - Ball: {}\n", 1, "is a list"),
    ("behaviours:\n  Ball: {}\n", 1, "Did you mean 'behaviors'?"),
    ("Ball:\n  trainer_type: ppo\n", 1, "outside 'behaviors'"),
    ("default:\n  trainer: ppo\n  batch_size: 8\nBall:\n  beta: 0.1\n", 1, "upgrade_config"),
    ("behaviors:\n  trainer_type: ppo\n", 2, "where a behavior's name belongs"),
    ("behaviors:\n  Ball:\n    hyperparameters: {beta: 0.1}\n", 3, "without a trainer_type"),
    (behavior(trainer="PPO"), 3, "Did you mean 'ppo'?"),
    (behavior(trainer="ma-poca"), 3, "Did you mean 'poca'?"),
    (behavior(trainer="“sac”"), 3, "smart quote"),
    (behavior(trainer="ｐｐｏ"), 3, "not a trainer"),
    (behavior(trainer=""), 3, "not a trainer"),
    (behavior("max_step: 5"), 4, "Did you mean 'max_steps'?"),
    (behavior("batch_size: 64"), 4, "belongs under hyperparameters"),
    (behavior("hidden_units: 64"), 4, "belongs under network_settings."),
    (behavior("use_recurrent: true"), 4, "memory section"),
    (behavior("\u00a0\u00a0threaded: true"), 4, "non-breaking space"),
    (behavior("summary_freq: 1e4"), 4, "Write 10000."),
    (behavior("max_steps: 500,000"), 4, "no commas"),
    (behavior("max_steps: .inf"), 4, "whole number"),
    (behavior("hyperparameters:"), 4, "is empty"),
    (behavior("hyperparameters:", "  learning_rate: 0,001"), 5, "dot for decimals"),
    (behavior("hyperparameters:", "  learning_rate_schedule: Linear"), 5, "Did you mean 'linear'?"),
    (behavior("hyperparameters:", "  beta: 0.1", trainer="sac"), 5, "only for trainer_type ppo or poca"),
    (behavior("hyperparameters:", "  shared_critic: true", trainer="poca"), 5, "only for trainer_type ppo."),
    (behavior("network_settings: {memory: {memory_size: 7}}"), 4, "even"),
    (behavior("network_settings: {memory: {sequence_length: 2048}}"), 4, "above batch_size"),
    (behavior("reward_signals: {extrinsic: {}, curiousity: {}}"), 4, "Did you mean 'curiosity'?"),
    (behavior("reward_signals: {gail: {strength: 1}}"), 4, "has no demo_path"),
    (behavior("behavioral_cloning: {steps: 1}"), 4, "has no demo_path"),
    (behavior("even_checkpoints: true", "keep_checkpoints: 0"), 4, "divides"),
    (behavior(trainer="sac") + "default_settings: {max_steps: 100000}\n", 3, "sac rejects beta"),
    (behavior(trainer="poca") + "default_settings: {}\n", 3, "poca rejects shared_critic"),
    (behavior() + "env_settings:\n", 4, "is empty"),
    (behavior() + "env_settings: {num_envs: 2}\n", 4, "given a build"),
    (behavior() + "env_settings: {num_areas: 0}\n", 4, "above 0"),
    (behavior() + "env_settings: {no_graphics: true}\n", 4, "belongs under engine_settings"),
    (parameter("1e-3"), 5, "Write 0.001,"),
    (parameter("[1, 2]"), 5, "is a list"),
    (parameter("{curiculum: []}"), 5, "Did you mean 'curriculum'?"),
    (parameter("{sampler_type: uniform}"), 5, "has no sampler_parameters"),
    (parameter("{curriculum: [{value: 1}]}"), 5, "has no name"),
    (sampler("normal", "mean: 1"), 5, "one of constant, uniform"),
    (sampler("uniform", "min_value: 2"), 5, "above max_value"),
    (sampler("gaussian", "stdev: 2"), 5, "Did you mean 'st_dev'?"),
    (sampler("multirangeuniform", "intervals: [1, 2]"), 5, "list of pairs"),
    (sampler("multirangeuniform", "intervals: [[1]]"), 5, "list of pairs"),
    (sampler("multirangeuniform", "intervals: [[3, 2]]"), 5, "above its end"),
    (lessons("null"), 5, "every lesson but the last"),
    (lessons("{threshold: 1}"), 5, "has no behavior"),
    (lessons("{behavior: Ball, measure: progress, threshold: 30}"), 5, "from 0 to 1"),
]
CRASHES_LATER = [
    (behavior("summary_freq: 0"), 4, "above 0"),
    (behavior("checkpoint_interval: 0"), 4, "above 0"),
    (behavior("hyperparameters: {learning_rate: -1e-3}"), 4, "above 0"),
    (behavior("hyperparameters: {steps_per_update: 0}", trainer="sac"), 4, "above 0"),
    (behavior("reward_signals: {extrinsic: {}, rnd: {encoding_size: null}}"), 4, "builds the network"),
    (behavior("self_play: {window: 0}"), 4, "above 0"),
    (behavior() + "torch_settings: {device: gpu}\n", 4, "cuda"),
    (behavior() + "env_settings: {seed: -2}\n", 4, "random seed"),
    (behavior() + "environment_parameters: {größe: 1}\n", 4, "not ASCII"),
    (parameter("{curriculum: []}"), 5, "list of lessons"),
]
MISREAD = [
    ("behaviors: {}\n", 1, "names no behavior"),
    ("behaviors:\n  No: {}\n", 2, "Write 'No' in quotes"),
    ("behaviors:\n  007: {}\n", 2, "reads as 7"),
    ("behaviors:\n  Ball?team=0: {}\n", 2, "drops the team"),
    (behavior("framework: pytorch"), 4, "no longer"),
    (behavior('threaded: "false"'), 4, "reads as true"),
    (behavior("threaded: flase"), 4, "reads as true"),
    (behavior("time_horizon: 010"), 4, "reads as 8"),
    (behavior("time_horizon: 1.9"), 4, "reads as 1"),
    (behavior("time_horizon: 1:30"), 4, "reads as 90"),
    (behavior("summary_freq: 50.000"), 4, "reads as 50"),
    (behavior("time_horizon: 8", "time_horizon: 9"), 5, "at line 4"),
    (behavior("max_steps: 20000", "summary_freq: 30000"), 5, "before any summary"),
    (behavior("max_steps: 20000"), 2, "before any summary"),
    (behavior("max_steps: 5000", "summary_freq: 100"), 2, "first update"),
    (behavior("hyperparameters: {batch_size: 512, buffer_size: 256}"), 4, "above buffer_size"),
    (behavior() + "default_settings:\n  summary_freq: 900000\n", 5, "default_settings.summary_freq"),
    (behavior("network_settings: {hiden_units: 8}"), 4, "Did you mean 'hidden_units'?"),
    (behavior("network_settings: {memory_size: 8}"), 4, "belongs under network_settings.memory"),
    (behavior("self_play: {windw: 8}"), 4, "silently ignores"),
    (behavior("reward_signals: {curiosity: {}}"), 4, "own rewards are ignored"),
    (behavior("reward_signals: {extrinsic: {gamma: 99}}"), 4, "from 0 to 1"),
    (behavior(r'init_path: "results\new\a.pt"'), 4, "forward slashes"),
    (behavior("init_path: None"), 4, "Write null"),
    (behavior() + "checkpoint_settings: {run_id: 1.10}\n", 4, "reads as '1.1'"),
    (behavior() + "env_settings: {env_args: --fast}\n", 4, "splits"),
    (behavior() + "env_settings: {env_path: “a b”}\n", 4, "smart quotes"),
    (lessons("{behavior: Bal}"), 5, "Did you mean 'Ball'?"),
    (lessons("{behavior: Ball, treshold: 1}"), 5, "Did you mean 'threshold'?"),
    (lessons("{behavior: Ball, measure: progress, threshold: 1}"), 5, "until training ends"),
    (parameter("{curriculum: [{name: A, value: 1, completion_criteria: {behavior: Ball}}]}"), 5, "last lesson"),
    (sampler("multirangeuniform", "intervals: [[1, 2, 3]]"), 5, "drops the rest"),
]
CLEAN = [
    behavior("max_steps: 5e5", "summary_freq: 1.0e+4", "time_horizon: 1_000", "threaded: off", "self_play:"),
    behavior("hyperparameters: {learning_rate: 3e-4, learning_rate_schedule: constant, batch_size: '64'}"),
    behavior("hyperparameters: {steps_per_update: 4}", trainer="sac"),
    behavior("even_checkpoints: true", "self_play: {save_steps: 7}", trainer="poca"),
    behavior("reward_signals: {gail: {demo_path: a.demo, encoding_size: 32}}"),
    "default_settings: {}\n",
    "default_settings: {trainer_type: sac}\nbehaviors: {A: {hyperparameters: {tau: 0.1, steps_per_update: 3}}}\n",
    "default_settings: {behavioral_cloning: {demo_path: a}}\nbehaviors: {A: {behavioral_cloning: {steps: 1}}}\n",
    "default_settings: {self_play: {}}\nbehaviors: {A: {self_play: {save_steps: 1}, reward_signals: {rnd: {}}}}\n",
    "default_settings: {}\nbehaviors: {A: {hyperparameters: {learning_rate_schedule: constant}}}\n",
    "behaviors:\n  A: &a {trainer_type: ppo, time_horizon: 8}\n  'No': {<<: *a, time_horizon: 9}\n",
    behavior() + "env_settings: {env_path: a, num_envs: 2, env_args: [--level, 2]}\nenvironment_parameters:\n",
    sampler("multirangeuniform", "intervals: [[1e-3, 2], [3, 4]]"),
    lessons("{behavior: Ball, measure: progress, threshold: 0.5}"),
]


def check(text, has_build=False):
    return check_config(parse(text, Path("ball.yaml")), has_build=has_build)


def assert_only_finding(text, line, words, code, severity):
    [finding] = check(text)
    assert (finding.code, finding.severity) == (code, severity)
    assert f"(line {line})" in finding.message
    assert finding.evidence.startswith(f"ball.yaml:{line}: ")
    assert words in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(("text", "line", "words"), REJECTED + CRASHES_LATER)
def test_what_stops_the_trainer_is_one_error_at_its_line(text, line, words):
    assert_only_finding(text, line, words, "config_invalid", "error")


@pytest.mark.parametrize(("text", "line", "words"), MISREAD)
def test_what_the_trainer_misreads_is_one_warning_at_its_line(text, line, words):
    assert_only_finding(text, line, words, "config_suspect", "warning")


@pytest.mark.parametrize("text", CLEAN)
def test_a_sound_config_has_no_findings(text):
    assert check(text) == []


@pytest.mark.parametrize("trainer", ["a2c", "dqn", "mappo", "ppg"])
def test_an_unknown_trainer_may_be_a_plugin(trainer):
    text = behavior("hyperparameters: {own_option: 1}", trainer=trainer)
    assert_only_finding(text, 3, "plugin", "config_suspect", "warning")


@pytest.mark.parametrize(("has_build", "severities"), [(True, []), (None, ["warning"]), (False, ["error"])])
def test_several_environments_need_a_build_from_somewhere(has_build, severities):
    assert [each.severity for each in check(behavior() + "env_settings: {num_envs: 2}", has_build)] == severities


def test_evidence_is_the_line_as_written():
    [finding] = check("\ufeff" + behavior("max_step: 5  # short").replace("\n", "\r\n"))
    assert finding.evidence == "ball.yaml:4: max_step: 5  # short"


def test_findings_are_bounded_in_number_and_length():
    findings = check(behavior(*(f"{'x' * 900}{index}: 1" for index in range(200))))
    assert len(findings) == MAX_FINDINGS
    assert all(len(each.message + each.evidence + each.fix) < 1000 for each in findings)


@needs_samples
def test_of_the_samples_only_the_one_in_the_old_format_has_findings():
    paths = [*SAMPLES.glob("configs/**/*.yaml"), *SAMPLES.glob("runs/*/configuration.yaml")]
    [(path, finding)] = [(path, finding) for path in paths for finding in check_config(read(path))]
    assert "Jumping-Cars" in path.parent.name
    assert "old format" in finding.message
