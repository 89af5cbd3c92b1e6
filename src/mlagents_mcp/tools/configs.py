"""The tools that read and edit trainer configs."""

from typing import Any

from pydantic import Field

from mlagents_mcp.base.arguments import Arguments, Text
from mlagents_mcp.base.progress import Progress
from mlagents_mcp.configs import editing as configs
from mlagents_mcp.project.settings import Project
from mlagents_mcp.tools.replies import Reply
from mlagents_mcp.tools.tool import ConfigPath, tool
from mlagents_mcp.trainer.config import document, values
from mlagents_mcp.trainer.config.edit import edit


class GetConfig(Arguments):
    """The arguments of get_config."""

    config_path: ConfigPath


class Config(Reply, total=False):
    """The reply of get_config."""

    config_path: str
    config: dict[str, Any]
    available_configs: list[str]


@tool("reads", legacy=True, whole=("config", "available_configs"))
def get_config(project: Project, args: GetConfig, _: Progress) -> Config:
    """Read a trainer YAML config; a name that does not exist lists those that do. To check one, use check_setup."""
    path = project.config_file(args.config_path)
    return {"config_path": str(path), "config": values.for_json(document.read(path, saved=True).data)}


class UpdateConfig(GetConfig):
    """The arguments of update_config."""

    updates: dict[str, Any] = Field(description="Merged at every depth; lists and scalars replace.")
    save_as: Text | None = Field(default=None, description="Write a new file, under the config folder, instead.")
    remove: list[str] | None = Field(default=None, description="Dotted keys to delete.")
    note: str | None = Field(default=None, max_length=2000, description="Added to the header comment.")
    dry_run: bool = Field(default=False, description="Show the diff, and write nothing.")


class UpdatedConfig(Reply, total=False):
    """The reply of update_config."""

    config_path: str
    updated_config: dict[str, Any]
    diff: str
    written: bool
    available_configs: list[str]


@tool("destroys", idempotent=False, legacy=True, whole=("updated_config", "available_configs"))
def update_config(project: Project, args: UpdateConfig, _: Progress) -> UpdatedConfig:
    """Edit a trainer YAML config, keeping comments and layout. Refuses an edit that the trainer would reject. To change
    one run only, use overrides in force_training.
    """

    def change(before: document.Document) -> document.Document:
        return edit(before, args.updates, args.remove or (), args.note)

    done = configs.update(project, args.config_path, change, args.save_as, dry_run=args.dry_run)
    path, data = str(done.document.path), values.for_json(done.document.data)
    return {
        "config_path": path,
        "updated_config": data,
        "diff": done.diff,
        "written": done.written,
        "findings": done.findings,
    }
