"""Findings about the device that the trainer would train on."""

from collections.abc import Iterator, Sequence
from typing import Any

from mlagents_mcp.base.findings import Finding
from mlagents_mcp.checks.causes import recognise
from mlagents_mcp.checks.causes.repairs import torch_for_card
from mlagents_mcp.trainer import devices
from mlagents_mcp.trainer.devices import Card
from mlagents_mcp.trainer.releases import is_before_1

_CPU = "pass torch_device='cpu'"


def check_device(answer: dict[str, Any], device: str | None) -> Iterator[Finding]:
    """`answer` is the probe's, made with the variables that a launch on this device gets."""
    versions, usable = answer["versions"], answer["devices"]
    if devices.wants_cuda(device) and (answer["card_error"] or "cuda" not in usable):
        yield from _check_cards(answer, device, devices.cards())
    elif device and device.partition(":")[0] in answer["unsupported_devices"]:
        message = f"mlagents {versions['mlagents']} cannot train on {device!r}, although its torch offers it."
        evidence = "It would move its networks to that device, and leave their inputs on the CPU."
        yield Finding("device_unavailable", "error", message, evidence, f"To train on the processor, {_CPU}.")
    elif device and devices.as_seen(device).removesuffix(":0") not in usable:
        message = f"The trainer's torch has no device {device!r}."
        evidence = f"Apart from any NVIDIA card, torch {versions['torch']} offers: {', '.join(usable)}."
        yield Finding("device_unavailable", "error", message, evidence, "Choose one of those, or leave it out.")


def _check_cards(answer: dict[str, Any], device: str | None, cards: Sequence[Card]) -> Iterator[Finding]:
    versions, failed = answer["versions"], answer["card_error"]
    built_for = f"CUDA {versions['cuda']}" if versions["cuda"] else "the CPU only"
    # No numbers, since CUDA puts the fastest card first and nvidia-smi does not.
    listed = ", ".join(card.name for card in cards) or "no card"
    evidence = f"torch {versions['torch']} is built for {built_for}. nvidia-smi shows: {listed}."
    if failed:
        card = Card(answer["card"]["name"], tuple(answer["card"]["capability"]))
        known = recognise(failed, failed, versions)
        evidence = f"{failed.strip()[-400:]}\n{evidence}"
        if known and known.code == "out_of_memory":
            fix = f"Close other programs on the card, or {_CPU}."
            yield Finding("device_unavailable", "error", f"The {card.name} has no free memory.", evidence, fix)
        else:
            message = f"The trainer's torch finds the {card.name}, but cannot compute on it."
            yield Finding("device_unavailable", "error", message, evidence, _install(versions, card))
        return
    if not cards:
        problem, fix = "No NVIDIA card with a driver was found", f"Install the card's driver, or {_CPU}."
    elif not versions["cuda"]:
        problem = f"The trainer's torch is built without CUDA, and cannot use the {cards[0].name}"
        fix = _install(versions, cards[0])
    else:
        problem = f"The trainer's torch cannot reach {device or 'the ' + cards[0].name}"
        fix = (
            f"Check that the card exists and that {devices.VISIBLE} does not hide it. "
            f"If so, update the NVIDIA driver to one for CUDA {versions['cuda']}. Or {_CPU}."
        )
    if device:
        yield Finding("device_unavailable", "error", f"{problem}, so {device!r} cannot be used.", evidence, fix)
    elif cards:
        message = f"{problem}, so training uses the CPU. That matters little without cameras or a large network."
        yield Finding("device_unavailable", "info", message, evidence, fix)


def _install(versions: dict[str, Any], card: Card) -> str:
    if torch := torch_for_card(versions, card):
        return f"In the trainer's environment run: pip install {torch}. Or {_CPU}."
    return (
        f"The card is newer than any torch that mlagents {versions['mlagents']} is known to work with, so {_CPU}."
        + " To use the card, move to Unity package 3 or later, with mlagents 1.1.0." * is_before_1(versions["mlagents"])
    )


def check_threads_on_gpu(answer: dict[str, Any], threaded: list[str]) -> Iterator[Finding]:
    if "cuda" in answer["devices"] and threaded and not is_before_1(answer["versions"]["mlagents"]):
        yield Finding(
            "device_unavailable",
            "warning",
            "With threaded: true on CUDA, this trainer often puts tensors on two devices and hangs.",
            f"threaded is true for {', '.join(threaded)}.",
            f"Set threaded: false, or {_CPU}.",
        )
