"""How an auto campaign shares out its time."""

from dataclasses import dataclass

from mlagents_mcp.campaigns.records import Speed

MEASURING_DEADLINE = 0.5  # a slow game needs long for its first episode
TRAINING_SHARE = 0.87  # of a night of an hour or more; a little goes into starting and saving
FEWEST_EPISODES = 30
LONGEST_EPISODE = 20_000  # in decisions; a game that ends none by then is taken never to

_HOUR = 3600
_TRIALS_SHARE = 0.7  # of the time for tuning, as trials may be slower than the measured config
_SHIPPING_SHARES = (0.02, 0.35)
SHIPPING_TRIES = 2  # so that a fault, or a second look at a close result, does not make it late
_SHIPPING_PLAYS = 10  # in units of `episodes`: six to rank and compare, and those that a change of model cuts off
_SHIPPING_STARTS = 10  # the last save, and starts of the game, of which several run at once
_FEWEST_TRIAL_STEPS = 10_000
_FEWEST_STEPS = 1000


def _share(seconds: float, of_a_night: float, at_most: float) -> float:
    """Returns that share of an hour or more. A shorter campaign needs as long as one of an hour, if it can spare it."""
    return min(at_most * seconds, of_a_night * max(seconds, _HOUR))


def measuring_seconds(seconds: float) -> float:
    return _share(seconds, 0.025, 0.1)


def choosing_seconds(seconds: float) -> float:
    return _share(seconds, 0.025, 0.2)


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
        least, most = _SHIPPING_SHARES
        wanted = SHIPPING_TRIES * (self._starts + self._seconds_to_play(self.episodes))
        wanted = min(max(wanted, least * self.seconds), _share(self.seconds, 0.08, most))
        needed = self._starts + self._seconds_to_play(min(self.episodes, FEWEST_EPISODES))
        return self.seconds - min(max(wanted, needed), most * self.seconds)

    @property
    def tuning_ends(self) -> float:
        """Tuning gets only what training can spare."""
        return self.training_ends - TRAINING_SHARE * self.seconds

    def steps_in(self, seconds: float) -> int:
        training = max(0.0, seconds - self.speed.overhead_seconds)
        return rounded(training * self.speed.steps_per_second / self.behaviors)

    def trial_steps(self, runs: int, needed: int, now: float) -> int | None:
        """Returns the length of each of so many trials, or None if they would be too short to tell anything."""
        each = _TRIALS_SHARE * (self.tuning_ends - now) / runs
        steps = self.steps_in(each)
        return steps if steps >= max(needed, _FEWEST_TRIAL_STEPS) and each >= 2 * self.speed.overhead_seconds else None

    def training_steps(self, now: float, until: float) -> int:
        return max(_FEWEST_STEPS, self.steps_in(until - now))

    def episodes_that_fit(self, now: float) -> int:
        fit = (self.seconds - now - self._starts) / self._seconds_to_play(1)
        return min(self.episodes, max(FEWEST_EPISODES, int(fit)))
