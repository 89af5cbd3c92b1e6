"""How an auto campaign shares out its time."""

from dataclasses import dataclass

from mlagents_mcp.campaigns.records import Speed

MEASURING_SHARE = 0.1
MEASURING_DEADLINE = 0.5  # a slow game needs long for its first episode
TUNING_SHARE = 0.35
FEWEST_EPISODES = 30
LONGEST_EPISODE = 20_000  # in decisions; a game that ends none by then is taken never to

_TUNING_DEADLINE = 0.55  # trials may be slower than the measured config, with more epochs or smaller batches
_SHIPPING_SHARES = (0.05, 0.35)
SHIPPING_TRIES = 2  # so that a fault, or a second look at a close result, does not make it late
_SHIPPING_PLAYS = 10  # in units of `episodes`: six to rank and compare, and those that a change of model cuts off
_SHIPPING_STARTS = 10  # the last save, and starts of the game, of which several run at once
_FEWEST_TRIAL_STEPS = 10_000
_FEWEST_STEPS = 1000
_MARGIN = 0.9  # so that a run usually reaches max_steps, and with it the end of its learning rate schedule


def rounded(steps: float) -> int:
    return int(float(f"{steps:.2g}"))


@dataclass(frozen=True)
class Budget:
    """The time of a campaign, and what it buys at the measured speed. Times count from the campaign's start."""

    seconds: float
    speed: Speed
    one_player: Speed  # evaluations play in one copy of the game
    behaviors: int
    episodes: int

    def _seconds_to_play(self, episodes: int) -> float:
        return _SHIPPING_PLAYS * episodes * self.one_player.episode_steps / self.one_player.steps_per_second

    @property
    def _starts(self) -> float:
        return _SHIPPING_STARTS * self.one_player.overhead_seconds

    @property
    def training_ends(self) -> float:
        least, most = (share * self.seconds for share in _SHIPPING_SHARES)
        needed = SHIPPING_TRIES * (self._starts + self._seconds_to_play(self.episodes))
        return self.seconds - min(max(needed, least), most)

    @property
    def tuning_ends(self) -> float:
        return _TUNING_DEADLINE * self.seconds

    def steps_in(self, seconds: float) -> int:
        training = max(0.0, seconds - self.speed.overhead_seconds)
        return rounded(_MARGIN * training * self.speed.steps_per_second / self.behaviors)

    def trial_steps(self, runs: int, needed: int, now: float) -> int | None:
        """Returns the length of each of so many trials, or None if they would be too short to tell anything."""
        each = min(TUNING_SHARE * self.seconds, self.tuning_ends - now) / runs
        steps = self.steps_in(each)
        return steps if steps >= max(needed, _FEWEST_TRIAL_STEPS) and each >= 2 * self.speed.overhead_seconds else None

    def training_steps(self, now: float) -> int:
        return max(_FEWEST_STEPS, self.steps_in(self.training_ends - now))

    def episodes_that_fit(self, now: float) -> int:
        fit = (self.seconds - now - self._starts) / self._seconds_to_play(1)
        return min(self.episodes, max(FEWEST_EPISODES, int(fit)))
