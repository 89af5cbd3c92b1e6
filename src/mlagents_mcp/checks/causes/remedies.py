"""Advice about a setting, which is left out of a fix if the run already has that setting."""

from mlagents_mcp.checks.facts import RunFacts


def remedies(facts: RunFacts | None) -> dict[str, str]:
    """Returns the words that a fix may name in braces. What is not known of a run rules nothing out."""
    settings = [behavior.settings for behavior in facts.behaviors] if facts else []
    game = facts.settings if facts else None
    offers = {
        "unthread": ("Set threaded: false in the config. ", not settings or any(own["threaded"] for own in settings)),
        "normalize": (
            " set normalize: true,",
            not settings or not all(own["network_settings"]["normalize"] for own in settings),
        ),
        "fewer_players": ("num_envs, ", not game or game.num_envs > 1),
        "cpu": (" To train without the GPU, pass torch_device='cpu'.", not game or game.torch_device != "cpu"),
    }
    return {name: words if applies else "" for name, (words, applies) in offers.items()}
