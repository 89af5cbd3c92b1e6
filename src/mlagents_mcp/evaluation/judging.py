"""What models are judged on: the goal, or else all that they earn, or the matches that they win."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlagents_mcp.base.errors import Failure, did_you_mean
from mlagents_mcp.evaluation import measures
from mlagents_mcp.evaluation.episodes import Episode
from mlagents_mcp.evaluation.measures import Measure
from mlagents_mcp.game.steps import behavior_of
from mlagents_mcp.metrics.estimates import BEYOND_DOUBT, estimate_of
from mlagents_mcp.metrics.goal import Goal
from mlagents_mcp.metrics.series import ELO, EPISODE_LENGTH, GROUP_REWARD, REWARD, TEAM_REWARD

WIN_RATE = "win rate"
CHOOSE_THE_WINNER = f"Pass goal={ELO!r} if the last step names the winner, or goal={TEAM_REWARD!r} if points do."

_TOTALS: dict[str, Callable[[Episode], float]] = {
    REWARD: lambda episode: episode.reward,
    GROUP_REWARD: lambda episode: episode.group_reward,
    TEAM_REWARD: lambda episode: episode.team_reward,
}
_EQUAL = 1e-6
_MOSTLY = 0.9
# A last step names a winner if it sets the sides further apart than earlier steps ever do, by this factor.
_RESULT_MARGIN = 1.25


def can_be_played_for(goal: Goal) -> bool:
    """The trainer's figures about itself, such as its losses, do not exist in play."""
    known = goal.metric in (*_TOTALS, EPISODE_LENGTH, ELO)
    return known or not goal.metric.startswith(("Losses/", "Policy/", "Self-play/", "Environment/Lesson Number/"))


def is_decided_in_matches(goal: Goal | None) -> bool:
    return goal is None or goal.metric in (*_TOTALS, ELO)


def _with_rivals(episodes: Sequence[Episode]) -> list[Episode]:
    return [side for episode in episodes for side in (episode, episode.rival, episode.same_role_rival) if side]


def _end_together(episodes: Sequence[Episode]) -> bool:
    return sum(episode.rival is not None for episode in episodes) >= _MOSTLY * len(episodes)


def _last_lead(episode: Episode) -> float:
    return episode.last_reward - episode.last_step_rival.last_reward if episode.last_step_rival else 0.0


def winning_margin(episodes: Sequence[Episode]) -> float | None:
    """Returns the lead in a match's last step that means a win, or None if the game names no winner there."""
    sides = _with_rivals(episodes)
    spread = max(side.highest_step_reward for side in sides) - min(side.lowest_step_reward for side in sides)
    margin = max(_EQUAL, _RESULT_MARGIN * spread)
    return margin if _end_together(episodes) and any(abs(_last_lead(game)) > margin for game in episodes) else None


def wins_in_last_step(episodes: Sequence[Episode]) -> Measure:
    """Counts a last step that pays one side about as much as any step does, although it may not mean a win."""
    largest = max(side.highest_step_reward for side in _with_rivals(episodes))
    return _win_rate("", _last_lead, max(_EQUAL, largest / 2))


def _last_step_contradicts(points: Measure, episodes: Sequence[Episode]) -> bool:
    """Whether a match usually ends by paying the side that has fewer points."""
    last_step = wins_in_last_step(episodes)
    results = [(last_step.value(episode)[0], points.value(episode)[0]) for episode in episodes]
    upsets = [float(last != whole) for last, whole in results if 0.5 not in (last, whole)]
    return len(upsets) >= measures.FEWEST_EPISODES and estimate_of(upsets).chance_above(0.5) > BEYOND_DOUBT


def _win_rate(counted: str, lead: Callable[[Episode], float], margin: float = _EQUAL) -> Measure:
    def result(episode: Episode) -> tuple[float, float]:
        ahead = lead(episode)
        return 0.5 if abs(ahead) <= margin else float(ahead > 0), 1

    return Measure(WIN_RATE, counted, result, is_rate=True)


def wins_on_points(episodes: Sequence[Episode], goal: Goal) -> Measure | None:
    """Sides that earn in different ways, or at different times, cannot be set against each other directly."""
    total = _TOTALS[goal.metric]
    is_direct = _end_together(episodes) and all(
        set(map(behavior_of, game.brains)) & set(map(behavior_of, game.rival.brains)) for game in episodes if game.rival
    )
    if not is_direct and not any(game.same_role_rival for game in episodes):
        return None

    def lead(episode: Episode) -> float:
        rival = episode.rival if is_direct else episode.same_role_rival
        return goal.sign * (total(episode) - total(rival)) if rival else 0.0

    if is_direct:
        return _win_rate("A match is won by the side that earned more reward in the whole match.", lead)
    why = "play different roles" if _end_together(episodes) else "do not end together"
    return _win_rate(f"The two sides {why}, so a win is to earn more than the opponent did on the same side.", lead)


@dataclass(frozen=True)
class Judge:
    """Chooses the measure for models of one behavior."""

    behavior: str
    goal: Goal | None
    in_matches: bool

    def measure(self, episodes: Sequence[Episode]) -> Measure:
        """Takes the episodes of all the models, and refuses if those cannot show what is asked."""
        if self.in_matches:
            return self._wins(episodes)
        if self.goal is None:
            return measures.all_reward(self.behavior, episodes)
        key = self.goal.metric
        sent = measures.stat_keys(episodes)
        builtin = {
            REWARD: measures.own_reward(self.behavior),
            GROUP_REWARD: measures.group_reward(self.behavior, episodes),
            TEAM_REWARD: measures.all_reward(self.behavior, episodes),
            EPISODE_LENGTH: measures.episode_length(self.behavior),
        }
        if key not in (*sent, *builtin):
            message = f"The goal is {key}, and the game did not send that in any of {len(episodes)} episodes."
            known = f"It sent {', '.join(sent[:12]) or 'no statistic'}."
            fix = f"{did_you_mean(key, [*sent, *builtin])}{known} Give another goal, or a build that records this one."
            raise Failure("no_metrics", message, fix)
        found = builtin.get(key) or measures.statistic(key, episodes, is_goal=True)
        less = " Less is better." if self.goal.sign < 0 else ""
        return replace(found, name=key, sign=self.goal.sign, counted=found.counted + less)

    def _wins(self, episodes: Sequence[Episode]) -> Measure:
        goal = self.goal
        if goal and goal.metric in _TOTALS:
            found = wins_on_points(episodes, goal)
        elif (margin := winning_margin(episodes)) or (goal and _end_together(episodes)):
            counted = "A match is won by the side that the game rewards for it in the last step."
            return _win_rate(counted, _last_lead, margin or _EQUAL)
        else:
            found = wins_on_points(episodes, Goal(metric=TEAM_REWARD))
            # With nothing but costs, the side that does least would win.
            is_paid = any(max(side.highest_step_reward, side.last_reward) > 0 for side in _with_rivals(episodes))
            found = found if is_paid else None
            if found and _last_step_contradicts(found, episodes):
                message = "Matches end with a reward for the side that has earned less, so the winner is unclear."
                raise Failure("no_winner", message, CHOOSE_THE_WINNER)
        if found and any(found.value(episode)[0] != 0.5 for episode in episodes):
            return found
        raise Failure(
            "no_winner",
            f"Nothing in {len(episodes)} matches tells who won: no side was rewarded for a win or for a point.",
            "Give the winner 1 and the loser -1 just before EndEpisode(). Or pass a statistic of the game as goal, "
            f"or {REWARD!r} if the side with the lower costs is the winner.",
        )
