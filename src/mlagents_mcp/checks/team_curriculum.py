"""A curriculum that waits for a reward which a team never gets."""

from collections.abc import Iterator

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.facts import RunFacts

_SUMMARIES = 5


def check_team_curriculum(facts: RunFacts) -> Iterator[Finding]:
    console = facts.console
    for behavior in facts.behaviors:
        rewards = [one.reward for one in console.summaries.get(behavior.name, ()) if one.reward is not None]
        if behavior.name not in console.group_rewarded or len(rewards) < _SUMMARIES or any(rewards):
            continue
        for parameter, lessons in behavior.curricula.items():
            lesson = next((one for one in lessons[:-1] if str(one.get("name")) == console.lessons.get(parameter)), {})
            if behavior.passes_by_reward(lesson) and float(lesson["completion_criteria"].get("threshold", 0)) >= 0:
                yield Finding(
                    "lesson_stuck",
                    "warning",
                    f"The curriculum of {parameter!r} waits for each agent's own reward, and {behavior.name} is paid "
                    "only in group reward.",
                    f"In lesson {lesson['name']!r}, mean reward was 0 in the last {len(rewards)} summaries.",
                    "Use measure: progress in completion_criteria, or also pay the agents with AddReward.",
                )
