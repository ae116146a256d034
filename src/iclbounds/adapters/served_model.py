"""A model behind an OpenAI-compatible server as a source of measured losses."""

from typing import Any

from iclbounds.adapters.base import WritingAdapter
from iclbounds.backends.server.backend import ServerBackend
from iclbounds.backends.server.completions import Completions
from iclbounds.backends.server.connection import Connection
from iclbounds.core import checks
from iclbounds.text.layout import Layout
from iclbounds.text.text_pairs import RunningText


class ServedModel(WritingAdapter[ServerBackend]):
    """Measures a model behind an OpenAI-compatible server, such as vLLM or llama-server.

    The constructor connects immediately, and checks the server: a token that the server generates
    must get the same log-probability when it is scored. A server that fails this is refused. Needs
    the `server` extra.

    Parameters
    ----------
    url : str
        Ends in /v1.
    model : str, optional
        The model's name on the server, if the server has several models.
    tokenizer : a name, a folder or a Hugging Face fast tokenizer, optional
        With it, the tokens are exactly those of `LanguageModel`. Without it the server
        tokenises, and `chat` and `system` are refused.
    api_key : str, optional
        This server's key. It is never stored or printed, and none is taken from the environment.
    template, separator, step_separator, stop, bos, chat, system
        As in `LanguageModel`.
    concurrency : int, optional
        The maximum number of concurrent requests. By default 8, or as many as llama-server has
        slots. That server gets fewer when their tokens together would overflow its context.
    timeout : float, default 120
        The seconds to wait for one reply.
    retries : int, default 4
        The number of retries after a time-out, a lost connection, truncated JSON, or the status 429
        or 5xx.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import ServedModel
    >>> served = ServedModel("http://127.0.0.1:8000/v1")  # doctest: +SKIP
    >>> log_q = served.log_prob(ib.Prompt([("go", "went")], "eat", "ate"))  # doctest: +SKIP
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        tokenizer: Any = None,
        api_key: str | None = None,
        template: str = "{x} -> {y}",
        separator: str = "\n",
        step_separator: str = "; ",
        stop: str | None = None,
        bos: bool | None = None,
        chat: bool | str = False,
        system: str | None = None,
        concurrency: int | None = None,
        timeout: float = 120,
        retries: int = 4,
    ) -> None:
        layout = Layout(
            template=template, separator=separator, step_separator=step_separator, stop=stop
        )
        if tokenizer is None:
            RunningText(layout, chat=chat, system=system)  # refuses what needs one
        if bos is not None:
            bos = checks.flag("bos", bos)
        if model is not None:
            checks.instance("model", model, str)
        if concurrency is not None:
            concurrency = checks.count("concurrency", concurrency, 1, 1024)
        patience = checks.real("timeout", timeout, checks.POSITIVE)
        tries = checks.count("retries", retries)
        server = Completions(Connection(url, api_key, timeout=patience, retries=tries), model)
        self._backend = ServerBackend.connected(
            server, layout, tokenizer, concurrency, bos=bos, chat=chat, system=system
        )
