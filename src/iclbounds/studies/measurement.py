"""What a study measures: requests, the rows that their answers give, and findings."""

from collections.abc import Iterable
from typing import Any, Protocol

from iclbounds.backends.requests import Request
from iclbounds.studies.draws import Draws
from iclbounds.studies.result import Finding
from iclbounds.studies.rows import Row


class Answers(Protocol):
    """The model's answers, by request. One that `requests` did not list is asked for now."""

    def __getitem__(self, request: Request) -> Any: ...

    def answers(self, requests: Iterable[Request]) -> list[Any]:
        """Return several answers, for which the model is asked together."""
        ...


class Measurement:
    """Something to measure in a study, which you pass as ``run_study(..., also=[...])``.

    It needs the methods `requests`, `rows` and `findings`, and need not inherit from this class.
    Like a built-in measurement, it is batched, run on workers and checkpointed, and its rows appear
    in the stored study, the CSV files and the report.

    Attributes
    ----------
    table : str, optional
        The name of its rows in `Result.tables`. By default, that of its class in lower case.

    Examples
    --------
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import FunctionModel
    >>> class Bare(studies.Measurement):
    ...     def requests(self, draws):
    ...         return [studies.Request("log_prob", p.first(0)) for p in draws.prompts()]
    ...     def rows(self, draws, answers):
    ...         return [{"log_prob": answers[request]} for request in self.requests(draws)]
    >>> model = FunctionModel(lambda pairs: [-0.1] * len(pairs), name="mine")
    >>> studies.run_study(model, [("go", "went")], also=[Bare()]).tables["bare"][0]
    {'log_prob': -0.1}
    """

    table: str

    def requests(self, draws: Draws) -> Iterable[Request]:
        """Yield its questions to the model, which are checked before any work."""
        return ()

    def rows(self, draws: Draws, answers: Answers) -> Iterable[Row]:
        """Yield its rows, as dicts of JSON values. ``answers[request]`` is a request's answer."""
        return ()

    def findings(self, result: Any) -> Iterable[Finding]:
        """Yield what follows from its rows, which are in ``result.measurements``."""
        return ()


def table_of(measurement: Any) -> str:
    """Return the name of a measurement's rows."""
    return getattr(measurement, "table", None) or type(measurement).__name__.lower()
