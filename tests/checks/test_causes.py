"""Each kind of failure gets one cause, and the right one."""

from dataclasses import replace

import pytest

from mlagents_mcp.checks.connection import check_waiting
from mlagents_mcp.checks.console import check_console
from mlagents_mcp.checks.facts import BehaviorFacts, GameFacts, LiveFacts, RunFacts
from mlagents_mcp.checks.player_logs import check_player_logs
from mlagents_mcp.checks.team_curriculum import check_team_curriculum
from mlagents_mcp.host.text import to_lines
from mlagents_mcp.trainer.console import Console
from support.samples import SAMPLES, needs_samples

CONNECTED = ["[INFO] Connected to Unity environment", "[INFO] Connected new brain: Bot?team=0"]
STARTED, LOADED = "Initialize engine version: 6000.0.1f1", "UnloadTime: 1 ms"
GAVE_UP = "Couldn't connect to trainer on port 5004"
PROXY = {"http_proxy": "http://proxy.invalid"}


def trace(line, *places):
    frames = [f'  File "/env/site-packages/{file}", line 1, in {name}' for file, _, name in map(split, places)]
    return ["Traceback (most recent call last):", *frames, line]


def split(place):
    return place.partition(":")


def shut_down(code):
    return trace(f"mlagents_envs.exception.UnityEnvironmentException: Environment shut down with return code {code}.")


TIMEOUT = trace("mlagents_envs.exception.UnityTimeOutException: It took too long")


def findings(lines, code=1, editor=False, **game):
    facts = RunFacts(Console().feed(lines), failed=True, editor=editor, return_code=code, game=GameFacts(**game))
    return check_console(facts)


def said(finding):
    return f"{finding.code}: {finding.message} {finding.fix}"


def assert_one(found, code, words):
    assert [one.code for one in found] == [code] and words in said(found[0]), found


@pytest.mark.parametrize(
    ("line", "place", "code", "words"),
    [
        ("IndexError: list index out of range", "mlagents_envs/rpc_utils.py", "agent_misconfigured", "same sensors"),
        ("IndexError: list index out of range", "mlagents/learn.py", "trainer_crashed", "failed with IndexError"),
        ("RuntimeError: needs a non-empty TensorList", "x/action_model.py", "agent_misconfigured", "no actions"),
        ("RuntimeError: needs a non-empty TensorList", "x/networks.py", "agent_misconfigured", "no observations"),
        ("RuntimeError: size of tensor a is 3", "x/distributions.py:_mask_branch", "agent_misconfigured", "mask"),
        ("XError: resolution (8x8) is too small, min dimension is 20", "", "agent_misconfigured", "at least 20"),
        (
            "XError: Decompressed observation did not: decompressed had (3, 9, 9) but expected [9, 9, 3]",
            "",
            "version_mismatch",
            "pair",
        ),
        (
            "XError: Decompressed observation did not: decompressed had (3, 9, 9) but expected [4, 9, 9]",
            "",
            "agent_misconfigured",
            "channels",
        ),
        ("RuntimeError: Class values must be non-negative.", "x/bc/module.py", "demo_invalid", "Heuristic()"),
        ("google.protobuf.message.DecodeError: cut", "mlagents/demo_loader.py", "demo_invalid", "cut short"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "", "out_of_memory", "The GPU"),
        ("RuntimeError: DefaultCPUAllocator: not enough memory", "", "out_of_memory", "(RAM)"),
        ("RuntimeError: CUDA error: no kernel image", "", "device_unavailable", "too old"),
        ("RuntimeError: Found no NVIDIA driver", "", "device_unavailable", "found no NVIDIA"),
        ("RuntimeError: Could not infer dtype of numpy.int64", "", "trainer_broken", "numpy=="),
        ("AttributeError: 'EntryPoints' object has no attribute 'get'", "", "trainer_broken", "importlib-metadata=="),
        (
            "ImportError: cannot import name 'runtime_version' from 'google.protobuf'",
            "onnx/a.py",
            "trainer_broken",
            "older onnx",
        ),
        (
            "ImportError: cannot import name 'Self' from 'typing_extensions'",
            "torch/a.py",
            "trainer_broken",
            "its typing_extensions",
        ),
        ("ImportError: DLL load failed while importing defs", "h5py/a.py", "trainer_broken", "its h5py"),
        ("ModuleNotFoundError: No module named 'six'", "torch/a.py", "trainer_broken", "pip install six"),
        (
            "AttributeError: module 'numpy' has no attribute 'object'",
            "tensorflow/a.py",
            "trainer_broken",
            "uninstall tensorflow",
        ),
        ("AssertionError: A compatible version of PyTorch was not installed.", "", "trainer_broken", "install torch=="),
        ("pkg_resources.DistributionNotFound: cloudpickle", "", "trainer_broken", "requirement"),
        ("FileNotFoundError: No such file: 'None/checkpoint.pt'", "", "init_invalid", "null"),
        ("FileNotFoundError: No such file: 'anyone/checkpoint.pt'", "", "init_invalid", "export_model"),
    ],
)
def test_an_exception_is_known_by_its_words_and_its_place(line, place, code, words):
    assert_one(findings([*CONNECTED, *trace(line, place)]), code, words)


def test_a_failure_on_the_way_out_is_not_the_cause():
    export = trace("ValueError: odd", "mlagents/controller.py:_save_models", "torch/onnx/utils.py:export")
    (finding,) = findings([*trace("ZeroDivisionError: first"), *export])
    assert (finding.code, finding.evidence) == ("trainer_crashed", "ZeroDivisionError: first")
    assert [one.code for one in findings([*CONNECTED, *shut_down(1), *export])] == ["player_crashed", "export_broken"]
    assert_one(findings(export), "export_broken", "onnx")


def test_an_exception_that_the_trainer_survived_is_not_the_cause():
    missing = trace("ModuleNotFoundError: No module named 'wandb'")
    assert_one(findings([*missing, *CONNECTED], code=-9), "trainer_crashed", "SIGKILL")
    plugin = "[ERROR] Error initializing StatsWriter plugins for charts. This plugin will not be used."
    assert [one.code for one in findings([plugin, *missing, *TIMEOUT])] == ["never_connected", "trainer_warning"]


@pytest.mark.parametrize(
    ("exit_code", "code", "words"),
    [
        (-4, "trainer_broken", "illegal instruction"),
        (132, "trainer_broken", "SIGILL"),
        (-11, "trainer_crashed", "segmentation fault"),
        (-24, "trainer_crashed", "signal 24"),
        (3221225477, "trainer_crashed", "access violation"),
        (-1073741819, "trainer_crashed", "access violation"),
        (0xC0000017, "out_of_memory", "machine's memory"),
        (3, "trainer_crashed", "exit code 3"),
    ],
)
def test_a_death_is_named_in_words(exit_code, code, words):
    assert_one(findings([*CONNECTED, *trace("EOFError")], exit_code), code, words)


def test_a_native_library_may_name_the_cause_with_no_exception():
    assert_one(findings(["OMP: Error #15: loaded twice"], 3), "trainer_broken", "OpenMP")


@pytest.mark.parametrize(
    ("game", "code", "words"),
    [
        (
            {"log": ['Error loading native library "/a/libgrpc_csharp_ext.x64.bundle"', GAVE_UP], "variables": PROXY},
            "never_connected",
            "this Mac",
        ),
        ({"log": ['Error loading native library "D:\\Spël\\grpc_csharp_ext.x64.dll"']}, "never_connected", "ASCII"),
        (
            {"log": ["Error loading native library. Not found in any of: a/libgrpc_csharp_ext.so"]},
            "never_connected",
            "missing",
        ),
        ({"log": ["(Filename: not on il2cpp)", GAVE_UP]}, "never_connected", "Mono"),
        ({"log": ["There is no data folder"]}, "build_unrunnable", "incomplete"),
        ({"log": [GAVE_UP], "variables": PROXY}, "never_connected", "http_proxy"),
        ({"log": [GAVE_UP], "variables": PROXY | {"no_proxy": "a, localhost"}}, "never_connected", "firewall"),
        ({"log": [STARTED], "variables": PROXY}, "never_connected", "still loading"),
        ({"log": [STARTED, LOADED]}, "never_connected", "scene list"),
        ({"has_display": False}, "never_connected", "no_graphics"),
        ({}, "never_connected", "needs no click"),
    ],
)
def test_a_game_that_never_connects_gets_one_reason(game, code, words):
    found = findings(TIMEOUT, **game)
    assert_one(found, code, words)
    assert ("no_graphics" in found[0].fix) == (words == "no_graphics")


def test_the_builds_folder_may_give_the_reason(tmp_path):
    program = tmp_path / "Game.x86_64"
    for name in (program.name, "UnityPlayer.so", "GameAssembly.so"):
        (tmp_path / name).write_bytes(b"\x7fELF")
    assert_one(findings(shut_down(1), program=program), "build_unrunnable", "Game_Data")
    (tmp_path / "Game_Data").mkdir()
    assert_one(findings(TIMEOUT, program=program, log=[GAVE_UP]), "never_connected", "IL2CPP")


def test_only_the_last_press_of_play_counts():
    earlier = ["DllNotFoundException: grpc_csharp_ext", GAVE_UP]
    assert_one(findings(TIMEOUT, editor=True, log=earlier), "never_connected", "gRPC plugin")
    last = "Couldn't connect to trainer on port 6000"
    assert_one(findings(TIMEOUT, editor=True, log=[*earlier, last]), "never_connected", "Training Port")


def test_a_live_run_is_told_at_once_that_its_game_cannot_connect():
    facts = RunFacts(liveness=LiveFacts(1, 0), game=GameFacts(["DllNotFoundException: grpc_csharp_ext"]))
    assert [(one.code, one.severity) for one in check_waiting(facts)] == [("never_connected", "warning")]
    assert not list(check_waiting(replace(facts, game=GameFacts([STARTED]))))


def test_some_players_may_be_late():
    assert_one(findings([CONNECTED[0], *TIMEOUT], players=4), "never_connected", "1 of 4")
    assert_one(findings([CONNECTED[0], *TIMEOUT]), "no_decisions", "Decision Requester")


def test_a_player_that_ends_is_explained_by_its_code_or_its_log():
    assert_one(findings(shut_down(127)), "build_unrunnable", "library")
    assert_one(findings(shut_down(0xC0000135)), "build_unrunnable", "DLL")
    too_large = ["GRPC Exception: ResourceExhausted"]
    assert_one(findings([CONNECTED[0], *shut_down(0)], log=too_large), "agent_misconfigured", "4 MB")
    assert_one(findings(shut_down(-11), has_display=False), "player_crashed", "no_graphics")
    for lines, game in (([], {"no_graphics": True}), (CONNECTED, {})):
        (finding,) = findings([*lines, *shut_down(-11)], has_display=False, **game)
        assert "SIGSEGV" in finding.message and "no_graphics" not in finding.fix


def test_a_warning_is_given_once_and_only_alarms_where_it_matters():
    short = "[WARNING] GhostTrainer for behavior name Bot is less than team change"
    lines = [*CONNECTED, short, *["[WARNING] It contains multiple teams"] * 2, "[WARNING] Something else"]
    assert [one.severity for one in check_console(RunFacts(Console().feed(lines)))] == ["info", "warning"]
    rivals = Console().feed([*lines, "[INFO] Connected new brain: Rival?team=1"])
    assert [one.severity for one in check_console(RunFacts(rivals))] == ["warning", "warning"]


@pytest.mark.parametrize(
    ("own", "measure", "lesson", "stuck"),
    [(0, "reward", "A", True), (0.1, "reward", "A", False), (0, "progress", "A", False), (0, "reward", "B", False)],
)
def test_a_curriculum_cannot_wait_for_group_reward(own, measure, lesson, stuck):
    lessons = [{"name": "A", "completion_criteria": {"behavior": "Bot", "measure": measure}}, {"name": "B"}]
    summary = f"[INFO] Bot. Step: 9. Time Elapsed: 1 s. Mean Reward: {own:.3f}. Mean Group Reward: 0.500. Training."
    console = Console().feed([f"[INFO] Parameter 'size' is in lesson '{lesson}'", *[summary] * 6])
    facts = RunFacts(console, [BehaviorFacts("Bot", None, {}, {"size": lessons})])
    assert bool(list(check_team_curriculum(facts))) == stuck


def test_an_exception_with_no_frame_of_the_users_is_the_engines():
    thrown = ["NullReferenceException: none", *["  at UnityEngine.Rendering.Volume.Update ()"] * 15]
    (finding,) = check_player_logs([[*thrown, "Next message", "Arena:Start ()"]], whole=True)
    assert "in the engine" in finding.message and "script" not in finding.fix
    (finding,) = check_player_logs([[*thrown, "  at Arena.Start ()"]], whole=True)
    assert "Arena.Start" in finding.message and "Mend that script" in finding.fix


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        (
            "UnityAgentsException: Invalid Action Masking : All the actions of branch 2",
            "agent_misconfigured",
            "branch 2",
        ),
        ("UnityAgentsException: OnEpisodeBegin called recursively.", "agent_misconfigured", "EndEpisode()"),
        ("Sensor shapes must match. [1] != [2]", "agent_misconfigured", "same sensors"),
        ("ArgumentException: NaN increment passed to AddReward.", "nan_values", "AddReward"),
        ("Fewer observations (1) made than vector observation size (2).", "shape_mismatch", "Space Size"),
    ],
)
def test_the_unity_packages_own_complaints_are_explained(line, code, words):
    assert_one(list(check_player_logs([[line, "  at Unity.MLAgents.Agent.Step ()"] * 3], whole=True)), code, words)


@pytest.mark.parametrize(
    ("mlagents", "torch", "command"),
    [
        ("1.1.0", "2.9.0+cpu", "onnx==1.15.0 protobuf==3.20.3 torch==2.5.1."),
        ("1.1.0", "2.9.0+cu126", "torch==2.5.1+cu118 --extra-index-url https://download.pytorch.org/whl/cu118."),
        ("1.1.0", "2.9.0+cu130", "torch==2.8.0+cu128 "),
        ("1.1.0", "2.9.0+rocm6.2", "torch==2.5.1+rocm6.2 "),
        ("0.30.0", "2.9.0+cpu", "install torch==1.11.0."),
        ("0.30.0", "1.7.1+cu110", "install torch==1.11.0+cu113 "),
        ("0.30.0", "2.9.0+cu128", "torch==2.8.0+cu128 "),
        ("0.28.0", "1.7.1", "install torch==1.8.0."),
    ],
)
def test_a_repair_suits_the_release_and_keeps_a_torch_for_the_gpu(mlagents, torch, command):
    banner = [" Version information:", f"  ml-agents: {mlagents},", "  ml-agents-envs: 9.9,", f"  PyTorch: {torch}"]
    assert_one(findings([*banner, *trace("ValueError: Unsupported ONNX opset version")]), "export_broken", command)


def test_a_repair_for_an_unknown_release_says_which_release_it_suits():
    assert_one(findings(trace("ModuleNotFoundError: No module named 'torch'")), "trainer_broken", "for mlagents 1.1.0")


@needs_samples
def test_healthy_player_logs_raise_no_alarm():
    logs = [to_lines(path.read_bytes()) for path in SAMPLES.glob("runs/*/run_logs/Player-*.log")]
    assert logs and not list(check_player_logs(logs, whole=True))
    for log in logs:
        assert not list(check_waiting(RunFacts(liveness=LiveFacts(1, 0), game=GameFacts(log))))
