"""MCP prompts for the usual jobs: a whole night, training, diagnosing, mending a reward, tuning and shipping."""

from typing import NamedTuple

from mcp import MCPError, types


class _Prompt(NamedTuple):
    description: str
    arguments: dict[str, str]
    text: str
    needs_first: bool = True

    @property
    def required(self) -> str | None:
        return next(iter(self.arguments)) if self.needs_first else None


_PROMPTS = {
    "train_overnight": _Prompt(
        "Train and ship a better model by morning.",
        {"env_path": "A build; leave it out to have one made.", "hours": "How long it may take."},
        "Get a better model into my ML-Agents game (build: {env_path}; hours: {hours}; ask me for the hours if none).\n"
        "1. Use improve_model. Pass my config only if the game needs something in it, and mend every error.\n"
        "2. Repeat that call while it has timed_out. If it is waiting_for_unity, first tell me to press Play.\n"
        "3. Show me its plan, above all which model it may replace, and tell me when I can leave.\n"
        "4. When I ask later, read get_campaign. Tell me the outcome first, and then the path of the report.",
        needs_first=False,
    ),
    "train_behavior": _Prompt(
        "Train a new behavior, from checking the set-up to a first result.",
        {"behavior_name": "The Behavior Name in Unity.", "env_path": "The build; leave it out for the Editor."},
        "Train the ML-Agents behavior {behavior_name} (build: {env_path}).\n"
        "1. Use inspect_agents to confirm its name, observations and actions.\n"
        "2. Find its config with get_config. If it has none, use create_config.\n"
        "3. Run check_setup, and explain_model with the model random. Mend every error, and show me the warnings.\n"
        "4. Use force_training under a new run id, with a note. With no build, tell me when to press Play.\n"
        "5. Use wait_for_first_metrics and read health. Only leave it to run if that is ok.\n"
        "6. At the end show plot_metrics, and say plainly whether it learned.",
    ),
    "diagnose_training": _Prompt(
        "Find out why a run is not learning.",
        {"run_id": "The run."},
        "Find out why the ML-Agents run {run_id} is not learning.\n"
        "1. Run diagnose_run, and take its findings in order.\n"
        "2. Look at plot_metrics: the score, episode length and entropy.\n"
        "3. Run explain_model on it. Read get_training_logs with source='player', and the agent's C# script: its "
        "rewards, EndEpisode calls and OnEpisodeBegin.\n"
        "4. Tell me the likeliest cause with its evidence, and the one change to try first. "
        "Suspect the game before the hyperparameters. Do not stop or replace the run without asking.",
    ),
    "improve_reward": _Prompt(
        "Mend the reward of an agent that has learned the wrong thing.",
        {"run_id": "The run.", "wish": "What the agent should do."},
        "The agent of the ML-Agents run {run_id} does not do what I meant (my wish: {wish}; ask me if none).\n"
        "1. Run explain_model on it, look at the picture, and tell me what it does and which reward pays for that.\n"
        "2. Change that one reward in its C# script. If no statistic says whether it met my wish, record one with "
        "StatsRecorder, as the goal.\n"
        "3. Use build_game, and check the new build with explain_model and the model random.\n"
        "4. Use force_training under a new run id, with init_from the old run, the goal, and a note of the change. "
        "After reward_farmed, start from scratch instead.\n"
        "5. Use rank_models on both runs in the new build, with the goal: rewards of two versions cannot be compared. "
        "Then explain the new model, and repeat if it still falls short.",
    ),
    "tune_hyperparameters": _Prompt(
        "Search for better hyperparameters without being misled by luck.",
        {"config_path": "The trainer config.", "env_path": "The build."},
        "Tune the ML-Agents config {config_path} (build: {env_path}).\n"
        "1. Make sure that a plain run of it is healthy and learns something; tuning cannot mend a broken game.\n"
        "2. From that run's speed, agree a budget with me: max_steps for a trial, trials, and max_minutes.\n"
        "3. Use start_campaign with a sweep and confirm_top=3, first as a dry_run.\n"
        "4. Follow it with get_campaign. Report the leaderboard with its intervals and caveats, "
        "whether the winner beats the baseline, and the best config's path.",
    ),
    "ship_model": _Prompt(
        "Choose a run's best checkpoint and put it in the game.",
        {"run_id": "The run."},
        "Ship a model from the ML-Agents run {run_id}.\n"
        "1. Use rank_models on the run with checkpoint all, and tell me whether the winner is clear.\n"
        "2. Use deploy_model on the winner with only_if_better, and show me the comparison and any finding.\n"
        "3. Confirm with inspect_agents, and give me the archive id that undoes it.",
    ),
}


async def listing(_context: object, _params: object) -> types.ListPromptsResult:
    prompts = []
    for name, prompt in _PROMPTS.items():
        arguments = [
            types.PromptArgument(name=argument, description=description, required=argument == prompt.required)
            for argument, description in prompt.arguments.items()
        ]
        prompts.append(types.Prompt(name=name, description=prompt.description, arguments=arguments))
    return types.ListPromptsResult(prompts=prompts)


async def get(_context: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    prompt, given = _PROMPTS.get(params.name), params.arguments or {}
    if prompt is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no prompt {params.name!r}. There are: {', '.join(_PROMPTS)}.")
    if (required := prompt.required) and not given.get(required):
        raise MCPError(types.INVALID_PARAMS, f"The prompt {params.name} needs {required}.")
    values = {name: f"`{given[name]}`" if given.get(name) else "none given" for name in prompt.arguments}
    text = prompt.text.format(**values)
    message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=text))
    return types.GetPromptResult(description=prompt.description, messages=[message])
