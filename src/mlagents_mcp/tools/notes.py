"""The tool that keeps a note with a run."""

from pydantic import Field

from mlagents_mcp.base.progress import Progress
from mlagents_mcp.project.settings import Project
from mlagents_mcp.runs.view.notes import Note, notes_of
from mlagents_mcp.runs.view.run import Run
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import RunArguments, tool


class AddNote(RunArguments):
    """The arguments of add_note."""

    note: str = Field(pattern=r"\S", max_length=2000, description="What to remember.")


class Noted(Reply, total=False):
    """The reply of add_note."""

    run_id: str
    notes: list[Note]


@tool("adds", idempotent=False)
def add_note(project: Project, args: AddNote, _: Progress) -> Noted:
    """Keep a dated note with a run, such as what was learned from it. get_run_status shows the notes."""
    run = Run.named(project, args.run_id)
    run.store.add_note(args.note)
    return {"run_id": run.id, "notes": notes_of(run)}
