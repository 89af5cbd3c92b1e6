"""The replies of the tools. A key is left out when there is nothing to report."""

from typing import Any

from typing_extensions import NotRequired, TypedDict

from mlagents_mcp.findings import Finding, Health
from mlagents_mcp.runs.status import EndReason, Phase, Status


class Point(TypedDict):
    step: int
    value: float | None


class CheckpointFile(TypedDict):
    file_path: str
    steps: int
    reward: float | None


class ModelFile(TypedDict):
    path: str
    behavior: str
    size_mb: str


class Process(TypedDict):
    pid: int
    type: str
    cmd: str
    reason: NotRequired[str]


class Reply(TypedDict, total=False):
    error: str
    code: str
    fix: str
    note: str
    findings: list[Finding]
    shortened: str


class OfRun(Reply, total=False):
    run_id: str
    behavior_name: str | None
    behaviors: list[str]


class RunState(OfRun, total=False):
    status: Status
    phase: Phase
    end_reason: EndReason | None
    health: Health
    detail: str
    inferred: bool
    current_step: int
    max_steps: int | None
    steps_per_second: float | None
    eta_seconds: int | None


class Waited(RunState, total=False):
    timed_out: bool
    last_logs: list[str]


class Launched(Waited, total=False):
    pid: int | None
    base_port: int | None
    config_path: str
    results_dir: str
    trainer: str
    seed: int
    ready: bool
    waiting_for_unity: bool
    connected: bool
    message: str
    archived: str
    slurm_job: str
    resumed_from: dict[str, int]
    overrides: dict[str, Any]
    config_differences: dict[str, dict[str, Any]]
    available_configs: list[str]


class Stopped(RunState, total=False):
    stopped: bool
    return_code: int | None
    model_saved: bool
    final_step: int
    models: list[str]


class Cleaned(Reply, total=False):
    killed: list[Process]
    failed: list[Process]
    would_kill: list[Process]
    left_alone: list[Process]
    total_found: int
    total_killed: int


class BehaviorStatus(TypedDict, total=False):
    step: int
    max_steps: int | None
    reward: float | None
    group_reward: float | None
    elo: float | None
    lessons: dict[str, int]
    episodes: int
    reward_std: float | None


class RunStatus(RunState, total=False):
    pid: int | None
    config_path: str
    results_dir: str
    env_path: str | None
    return_code: int | None
    latest_reward: float | None
    latest_step: int
    reward_trend: list[Point]
    checkpoints: list[CheckpointFile]
    total_checkpoints: int
    by_behavior: dict[str, BehaviorStatus]
    caveats: list[str]
    seed: int
    attempts: int
    parents: dict[str, dict[str, Any]]
    campaign: str
    slurm_job: str


class Metrics(OfRun, total=False):
    metrics: dict[str, list[Point]]
    total_points: dict[str, int]
    available_keys: list[str]
    caveats: list[str]


class Logs(OfRun, total=False):
    status: Status
    log_lines: list[str]
    total_buffered: int


class ListedRun(RunState, total=False):
    pid: int | None
    config_path: str
    env_path: str | None


class Runs(Reply, total=False):
    runs: list[ListedRun]
    total: int


class Compared(Reply, total=False):
    behavior_name: str | None
    final_value: float | None
    max_value: float | None
    min_value: float | None
    num_points: int
    final_step: int
    trend: list[Point]


class Ranked(TypedDict, total=False):
    rank: int
    run_id: str
    score: float
    points: int


class RankedGroup(TypedDict):
    mean: float
    interval: list[float] | None
    run_ids: list[str]
    probability_better: dict[str, float | None]


class Comparison(Reply, total=False):
    metric_key: str
    comparison: dict[str, Compared]
    ranking: list[Ranked]
    ranked_over_steps: list[int]
    groups: dict[str, RankedGroup]
    settings_differences: dict[str, dict[str, Any]]
    caveats: list[str]


class Plot(Reply, total=False):
    path: str
    metric_keys: list[str]
    behavior_names: dict[str, str | None]
    available_keys: list[str]


class Evaluated(OfRun, total=False):
    step: int
    episodes: int
    mean_reward: float
    std_reward: float
    interval: list[float] | None
    mean_episode_length: float
    mean_group_reward: float
    group_interval: list[float] | None
    opponent: str
    lessons: dict[str, int]
    seed: int
    deterministic: bool


class Exported(OfRun, total=False):
    models: list[ModelFile]
    total_models: int
    checkpoints: list[CheckpointFile]
    total_checkpoints: int
    final_model: str | None
    final_step: int | None
    latest_model: str | None
    best_model: str | None
    best_step: int | None
    best_score: float | None
    init_path: str | None
    evaluations: list[Evaluated]


class Config(Reply, total=False):
    config_path: str
    config: dict[str, Any]
    available_configs: list[str]


class UpdatedConfig(Reply, total=False):
    config_path: str
    updated_config: dict[str, Any]
    diff: str
    written: bool
    available_configs: list[str]


class FirstMetrics(Waited, total=False):
    ready: bool
    first_step: int
    first_reward: float | None


class Completion(Waited, total=False):
    completed: bool
    succeeded: bool
    return_code: int | None
    final_reward: float | None
    final_step: int
    current_reward: float | None
    reward_trend: list[Point]


class Reached(Waited, total=False):
    reached: bool
    target_step: int
    target_reward: float
    current_reward: float | None
    reward_trend: list[Point]


class NewCheckpoints(RunState, total=False):
    new_checkpoint: bool
    new_files: list[ModelFile]
    total_checkpoints: int
    all_checkpoints: list[str]


class Setup(Reply, total=False):
    ok: bool
    trainer: str | None
    versions: dict[str, str | None]
    skipped: list[str]
    behaviors: list[dict[str, Any]]


class Diagnosis(RunState, total=False):
    judged_on: str
    verdict: str
    time_split: dict[str, Any] | None


class Telemetry(OfRun, total=False):
    players: list[dict[str, Any]]


class Board(Reply, total=False):
    running: bool
    url: str | None


class InspectedAgent(TypedDict, total=False):
    asset: str
    object_name: str
    count: int
    behavior_name: str
    behavior_type: str
    observations: list[dict[str, Any]]
    actions: dict[str, Any]
    decision_period: int | None
    model: str | None
    memory_size: int
    verdict: str
    reason: str
    trained_by: dict[str, Any]


class Agents(Reply, total=False):
    agents: list[InspectedAgent]
    total_agents: int
    other_models: list[dict[str, Any]]
    unreadable: list[str]


class Deployed(OfRun, total=False):
    destination: str
    step: int
    guid: str | None
    archived: str | None
    dry_run: bool


class Pruned(Reply, total=False):
    files: list[str]
    total_files: int
    bytes: int
    dry_run: bool
    parked: dict[str, dict[str, Any]]


class Archive(Reply, total=False):
    entries: list[dict[str, Any]]
    total: int
    restored: str
    run_id: str
    path: str
    archived: str


class CampaignRun(TypedDict, total=False):
    run_id: str
    status: Status
    phase: Phase
    end_reason: EndReason | None
    score: float | None
    step: int
    after: list[str]
    detail: str


class Standing(TypedDict, total=False):
    run_id: str
    params: dict[str, Any]
    score: float
    interval: list[float] | None
    seeds: int
    confirmed: bool
    config_path: str


class CampaignState(Reply, total=False):
    name: str
    status: Status | None
    detail: str
    dry_run: bool
    runs: list[CampaignRun]
    total_runs: int
    planned_runs: int
    total_steps: int
    space: dict[str, Any]
    best: Standing
    leaderboard: list[Standing]
    caveats: list[str]
    campaigns: list[dict[str, Any]]
    timed_out: bool
    available_configs: list[str]
