"""The options that choose a model, and how prompts are written for it."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from iclbounds.core.errors import InputError

if TYPE_CHECKING:
    from iclbounds.adapters import Scorer

USUAL_TEMPLATE = "{x} -> {y}"

_LOCAL = ("revision", "device", "device_map", "dtype", "batch_tokens")
_SERVED = ("tokenizer", "concurrency", "timeout")
_TEXTS = ("template", "separator", "step_separator", "stop", "system")


def add_options(
    parser: argparse.ArgumentParser,
    *,
    servers: bool,
    template: str = USUAL_TEMPLATE,
    separator: str = r"\n",
) -> None:
    """Add the options, with those for a server if the command can use one."""
    group = parser.add_argument_group("the model")
    add = group.add_argument
    add(
        "--model",
        required=not servers,
        metavar="NAME",
        help="a name on huggingface.co, or a folder",
    )
    if servers:
        add("--url", help="an OpenAI-compatible server, ending in /v1; --model is its name there")
        add(
            "--api-key-env",
            metavar="NAME",
            help="the environment variable that holds the server's API key",
        )
        add(
            "--tokenizer",
            metavar="NAME",
            help="the served model's tokenizer (default: the server's own)",
        )
        add(
            "--concurrency",
            type=int,
            metavar="N",
            help="concurrent requests (default: 8, or the server's number of slots)",
        )
        add(
            "--timeout", type=float, metavar="SECONDS", help="time limit per request (default: 120)"
        )
    add("--revision", help="the model's branch, tag or commit")
    add("--device", help="default: CUDA or MPS if present, else the CPU")
    add("--device-map", metavar="MAP", help="'auto' spreads a large model over several devices")
    add("--dtype", help="default: float32")
    add(
        "--template",
        default=template,
        help="the template for one demonstration (default: '%(default)s')",
    )
    add(
        "--separator",
        default=separator,
        help="the text between demonstrations (default: '%(default)s')",
    )
    add("--stop", help="the text that ends a scored answer; '' for none (default: the separator)")
    add(
        "--bos",
        action=argparse.BooleanOptionalAction,
        help="whether to start with the beginning-of-sequence token (default: as the tokenizer "
        "does)",
    )
    add("--chat", action="store_true", help="use the model's chat template")
    add(
        "--chat-turns",
        dest="chat",
        action="store_const",
        const="turns",
        help="use the chat template, with one turn per demonstration",
    )
    add("--system", metavar="TEXT", help="the chat's system message")
    add(
        "--batch-tokens",
        type=int,
        metavar="N",
        help="tokens per forward pass (default: chosen for the device)",
    )


def _given(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def unescaped(text: str) -> str:
    r"""Return typed text with \n as a line break and \t as a tab."""
    return text.replace(r"\n", "\n").replace(r"\t", "\t")


def _layout(arguments: argparse.Namespace) -> dict[str, Any]:
    texts = {name: unescaped(text) for name, text in _given(arguments, _TEXTS).items()}
    return texts | _given(arguments, ("bos", "chat"))


def _refuse_given(arguments: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name in _given(arguments, names)]:
        raise InputError(f"{' and '.join(given)} can be used only {reason}")


def local_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `LanguageModel.load`."""
    return _layout(arguments) | _given(arguments, _LOCAL)


def _api_key(variable: str | None) -> str | None:
    if variable is None:
        return None
    if not (key := os.environ.get(variable, "").strip()):
        # Not quoted, since a user may have given the key itself.
        raise InputError("--api-key-env must name an environment variable that is set")
    return key


def chosen_model(arguments: argparse.Namespace) -> tuple["Scorer | str", dict[str, Any]]:
    """Return a study's `model` and `model_options`: a server, or a name and its keywords."""
    if arguments.url is None:
        _refuse_given(arguments, (*_SERVED, "api_key_env"), "with --url")
        if arguments.model is None:
            raise InputError("give --model NAME, or --url for a server")
        return arguments.model, local_options(arguments)
    from iclbounds.adapters import ServedModel

    _refuse_given(arguments, (*_LOCAL, "scheduler"), "without --url")
    options = _layout(arguments) | _given(arguments, _SERVED)
    key = _api_key(arguments.api_key_env)
    return ServedModel(arguments.url, model=arguments.model, api_key=key, **options), {}
