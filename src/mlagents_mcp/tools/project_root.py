"""Noticing that a client has started us outside any project."""

import os

from mlagents_mcp.project.settings import OWN_FOLDER, Project


def doubt_about_root(project: Project) -> str | None:
    """Returns a warning if no setting names the project, and the working folder shows no sign of being one.

    It also warns of a root that is not there, such as a mistyped one.
    """
    root = project.root
    if not os.path.isdir(root):
        return f"The project root, {root}, is not a folder. Correct MLAGENTS_PROJECT_ROOT, and restart the server."
    if not project.root_is_guess or project.results_found:
        return None
    if any(os.path.exists(root / name) for name in ("results", "config", "ProjectSettings", OWN_FOLDER)):
        return None
    # These two hold every project, so what lies below them says nothing.
    if root not in (root.parent, project.path("~").resolve()):
        from mlagents_mcp.unity.project import find_unity_root

        if find_unity_root(root) or any(root.glob("*.y*ml")):
            return None
    return (
        f"The project root is {root}, which holds no Unity project, trainer config or results folder. "
        "If your game is elsewhere, set MLAGENTS_PROJECT_ROOT to its folder, and restart the server."
    )
