"""The tokens that version 0.1.0 scored, to tell whether its checkpoints still hold."""

from iclbounds.core.prompt import Prompt
from iclbounds.text.layout import joined
from iclbounds.text.tokens import Encoder

_QUESTION, _REPLY = "\ue000", "\ue001"


def version1_tokens(encoder: Encoder, prompt: Prompt) -> tuple[int, ...]:
    """Return the prompt's tokens with the stop last in the text, and every control token read."""
    tokenizer, closing = encoder.vocabulary.tokenizer, encoder.layout.closing
    written = encoder.layout.write(prompt)
    question, head, middle, ending = joined(written.context), "", "", closing.rstrip(" ") or closing
    if encoder.chat:
        turns = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _REPLY}]
        head, _, rest = tokenizer.apply_chat_template(turns, tokenize=False).partition(_QUESTION)
        middle, _, tail = rest.partition(_REPLY)
        ending = tail.rstrip()
    if middle:
        question = question.removesuffix(written.context[-1].text)
        question += written.context[-1].text.rstrip(" ")
    head_has_bos = bool(tokenizer.bos_token) and head.startswith(tokenizer.bos_token)
    first = [tokenizer.bos_token_id] if encoder.settings["bos"] and not head_has_bos else []
    text = head + question + middle + joined(written.answer) + ending
    return (*first, *encoder.vocabulary.plain(text).ids)
