"""The tool that puts a model into the Unity project."""

from mlagents_mcp.models import deploy
from mlagents_mcp.models.request import Deploy
from mlagents_mcp.progress import Progress
from mlagents_mcp.project import Project
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools import replies
from mlagents_mcp.tools.replies import OfRun
from mlagents_mcp.tools.tool import tool


class Deployed(OfRun, total=False):
    """The reply of deploy_model."""

    destination: str
    step: int
    guid: str | None
    archived: str | None
    dry_run: bool


@tool("destroys")
def deploy_model(project: Project, args: Deploy, progress: Progress) -> Deployed:
    """Put a run's model into the Unity project, in place so that references survive. Refuses one that does not fit the
    agent, and archives the one it replaces.
    """
    run = Run.named(project, args.run_id)
    done = deploy.deploy(run, args, progress)
    reply: Deployed = {
        **replies.of_run(run, done.behavior),
        "destination": str(done.destination),
        "step": done.step,
        "guid": done.guid,
        "findings": done.findings,
        "archived": done.archived,
        "dry_run": args.dry_run,
    }
    if args.dry_run:
        reply["note"] = "Nothing was changed. Leave dry_run out to deploy it."
    elif done.archived:
        reply["note"] = "Unity reimports it when the Editor gets focus. restore_archived with `archived` undoes this."
    elif done.replaced:
        reply["note"] = "That model was already there."
    else:
        reply["note"] = "It is a new asset. In Unity, drag it to the agent's Behavior Parameters > Model."
    return reply
