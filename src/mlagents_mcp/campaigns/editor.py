"""Campaigns that train in the Editor: what they may ask of it, and keeping it connected through the night."""

import time
from collections.abc import Iterator, Sequence

from mlagents_mcp.base.errors import Failure
from mlagents_mcp.base.findings import Finding
from mlagents_mcp.campaigns.campaign import Campaign
from mlagents_mcp.campaigns.planning import invalid
from mlagents_mcp.campaigns.records import EditorSeen
from mlagents_mcp.campaigns.request import StartCampaign
from mlagents_mcp.game.builds import named
from mlagents_mcp.game.relay import Relay, RelaySettings, RelayState
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.launch import start as launch
from mlagents_mcp.tasks import notices
from mlagents_mcp.tasks.task import Silence
from mlagents_mcp.unity.project import find_unity_root
from mlagents_mcp.unity.scenes import saved_since

_LONGEST_WAIT_SECONDS = 24 * 3600
_PARAMETERS = "environment_parameters."


def settings_of_jobs(project: Project, request: StartCampaign) -> tuple[RelaySettings | None, list[Finding]]:
    """Returns no settings for a campaign that trains builds. Refuses jobs that one press of Play cannot serve."""
    jobs = [*([request.sweep.job] if request.sweep else []), *(request.jobs or [])]
    plans = [launch.plan_force(project, job.model_copy(update={"run_id": "job"})) for job in jobs]
    if all(plan.settings.game.env_path for plan in plans):
        return None, []
    if any(plan.settings.game.env_path for plan in plans):
        raise invalid("Some jobs have a build, and others would train in the Editor.", "Give all an env_path, or none.")
    each = [RelaySettings.for_config(plan.config.data, plan.settings.game) for plan in plans]
    if len({settings.num_areas for settings in each}) > 1:
        raise invalid("The Editor takes num_areas only when Play is pressed.", "Give all jobs the same, or a build.")
    swept = {key.split(".")[1] for key in (request.sweep and request.sweep.space) or () if key.startswith(_PARAMETERS)}
    names = [set(settings.parameters) for settings in each]
    if partly := sorted(swept.union(*names) - set.intersection(*names)):
        message = f"Not every job's config sets {', '.join(partly)}, and the Editor would keep the last value it got."
        raise invalid(message, "Give each of them a value in every config's environment_parameters.")
    return each[0], list(_check_changing(each, swept))


def _check_changing(each: Sequence[RelaySettings], swept: set[str]) -> Iterator[Finding]:
    first = each[0].parameters
    if changing := sorted(swept | {name for name in first if any(own.parameters[name] != first[name] for own in each)}):
        message = (
            "The game is not started anew between runs, so a script that reads a parameter once keeps its first value."
        )
        fix = "Read them in OnEpisodeBegin or by callback, and not in Awake, Start or Initialize. Or train a build."
        yield Finding("config_suspect", "warning", message, f"These differ between runs: {', '.join(changing)}.", fix)


class EditorWatch:
    """Keeps a campaign's relay running, and tells the user once when the Editor is lost."""

    def __init__(self, campaign: Campaign, settings: RelaySettings, seen: EditorSeen, urls: str) -> None:
        self._campaign = campaign
        self._settings = settings
        self._seen = seen
        self._urls = urls
        self._relay = Relay(campaign.project)
        self._silence = Silence(campaign.project)

    def waiting_for(self) -> str:
        """Returns what the user has to do, or nothing while the Editor plays."""
        seen = self._seen
        if (owner := self._relay.owner) and owner != self._campaign.name:
            seen.lost_at = seen.lost_at or time.time()
            return f"Campaign {owner!r} is using the Editor."
        state = self._relay.state
        self._relay.renew()
        if not (state.address and owner) or self._silence.is_too_long(self._relay.heard_at):
            state = RelayState()
            try:
                self._restart()
            except Failure as failure:  # something else may hold the port for now
                seen.lost_at = seen.lost_at or time.time()
                return f"{failure.message} {failure.fix}"
        if state.phase == "playing":
            if seen.pressed_at and (seen.lost_at or state.pressed_at != seen.pressed_at):
                self._note_return(seen.pressed_at, is_new_press=state.pressed_at != seen.pressed_at)
            seen.pressed_at = state.pressed_at
            seen.specs = state.specs
            seen.lost_at = None
            seen.told = []
            return ""
        seen.lost_at = seen.lost_at or time.time()
        problem = " ".join(state.problem)
        is_news = not seen.told or (state.phase == "other_scene" and state.phase not in seen.told)
        if seen.pressed_at and is_news:
            seen.told.append(state.phase)
            self._campaign.journal.add("editor_lost", problem)
            self._tell("waits for Play", f"{problem} It then goes on, and keeps what it has learned.")
        return problem

    @property
    def has_waited_too_long(self) -> bool:
        lost_at = self._seen.lost_at
        return lost_at is not None and time.time() - lost_at > _LONGEST_WAIT_SECONDS

    def _restart(self) -> None:
        self._relay.end()
        self._silence = Silence(self._campaign.project)
        self._relay.start(self._settings.model_copy(update={"specs": self._seen.specs}), self._campaign.name)

    def _note_return(self, pressed_at: float, *, is_new_press: bool) -> None:
        root = find_unity_root(self._campaign.project.root)
        changed = saved_since(root, pressed_at) if root and is_new_press else []
        said = f"The Editor plays again, after {(time.time() - (self._seen.lost_at or time.time())) / 60:.0f} minutes."
        if changed:
            said += f" The game has changed since the press before, so scores may not be comparable: {named(changed)}."
            self._tell("goes on in a changed game", said)
        self._campaign.journal.add("recovered", said)

    def _tell(self, title: str, body: str) -> None:
        if self._urls:
            notices.send(self._urls, f"Campaign {self._campaign.name} {title}", body, self._campaign.journal)
