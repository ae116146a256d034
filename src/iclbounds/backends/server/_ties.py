"""Which of an answer's tokens greedy decoding takes. In half precision, the likeliest often tie."""

from collections.abc import Sequence

from iclbounds.backends.server.completions import Completions, Input, Position


def are_greedy(
    server: Completions, context: Input, answer: Input, positions: Sequence[Position]
) -> list[bool]:
    """Return whether decoding takes each token, after the right earlier ones."""
    if not all(position.likeliest for position in positions):
        raise server.connection.error("does not say which tokens are the likeliest")

    def is_taken(index: int) -> bool:
        own, likeliest = positions[index]
        if isinstance(context, str):
            before: Input = context + "".join(each.token.text for each in positions[:index])
            number = None
        else:
            before, number = [*context, *map(int, answer[:index])], int(answer[index])
        taken = server.next_token(before, 1, by_id=number is not None)
        if taken is None:
            # It took part of a character. llama.cpp takes the lowest id of those that tie.
            tied = [each.id for each in likeliest if each.log_prob == own.log_prob]
            return all(
                other is not None and number is not None and number <= other for other in tied
            )
        if number is None or taken.token.id is None:
            return taken.token.text == own.text
        return taken.token.id == number

    return [
        not position.is_beaten and (_is_alone_on_top(position) or is_taken(index))
        for index, position in enumerate(positions)
    ]


def _is_alone_on_top(position: Position) -> bool:
    """Return whether a runner-up is listed, and is less likely. Tokens of one text share a line."""
    values = sorted((each.log_prob for each in position.likeliest), reverse=True)
    return len(values) > 1 and values[1] < position.token.log_prob
