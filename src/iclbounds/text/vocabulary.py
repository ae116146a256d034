"""A tokenizer under which users' text is never a control token, and tokens read as written."""

import functools
import itertools
import json
import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from iclbounds.core.errors import InputError
from iclbounds.text.layout import Piece, Source, joined

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_PRIVATE_USE = 0x100000
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level tokenizers write a visible byte as itself, and the others from U+0100 on.
_VISIBLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE_BYTES} | {
    chr(0x100 + i): byte for i, byte in enumerate(sorted({*range(0x100)} - {*_VISIBLE_BYTES}))
}


class UnknownWordError(InputError):
    """A tokenizer with a closed vocabulary, and no token for the unknown, has met another word."""


class Tokens(NamedTuple):
    """Token ids, and the characters that each covers."""

    ids: list[int]
    spans: list[tuple[int, int]]


class Vocabulary:
    """Turns pieces of text into tokens, and back."""

    def __init__(self, tokenizer: Any, more_control_tokens: Iterable[str] = ()) -> None:
        self.tokenizer = tokenizer
        named = {*more_control_tokens, *tokenizer.all_special_tokens}
        self._controls: dict[int, str] = {
            index: token.content
            for index, token in tokenizer.added_tokens_decoder.items()
            # A tokenizer may use a line break or a full stop as its EOS, and those are text too.
            if (token.special or token.content in named) and len(token.content.strip()) > 1
        }

    def _encode(self, text: str, **options: Any) -> Any:
        try:
            return self.tokenizer(text, **options)
        except Exception as error:
            if type(error) is not Exception:  # the tokenizers library has no class of its own
                raise
            raise UnknownWordError(
                f"the tokenizer cannot read {reprlib.repr(text)}: {error}"
            ) from None

    def first_tokens(self) -> tuple[int, ...]:
        """Return what the tokenizer puts before a text. In XGLM that is not its BOS token."""
        try:
            encoding = self._encode("a", return_special_tokens_mask=True)
        except UnknownWordError:
            bos = self.tokenizer.bos_token_id
            return (bos,) if self._encode("")["input_ids"][:1] == [bos] else ()
        marked = zip(encoding["input_ids"], encoding["special_tokens_mask"], strict=True)
        return tuple(token for token, _ in itertools.takewhile(lambda pair: pair[1], marked))

    def plain(self, text: str) -> Tokens:
        """Tokenise text as the tokenizer does."""
        encoding = self._encode(
            text,
            add_special_tokens=False,
            split_special_tokens=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        return Tokens(encoding["input_ids"], encoding["offset_mapping"])

    def tokenise(self, pieces: Sequence[Piece]) -> Tokens:
        """Tokenise the pieces as one text, with control tokens only where the layout wrote them."""
        text = joined(pieces)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"the prompt holds {text[error.start]!a}, which is half of a character (an "
                "unpaired Unicode surrogate)"
            ) from None
        tokens = self.plain(text)
        if self._controls.keys().isdisjoint(tokens.ids):
            return tokens
        by_user = b"".join(bytes([p.source is not Source.LAYOUT]) * len(p.text) for p in pieces)
        found = self._control_spans(tokens, text)
        if not any(any(by_user[start:end]) for _, start, end in found):
            return tokens
        meant = [(token, start, end) for token, start, end in found if not any(by_user[start:end])]
        return self._with_controls_only(text, meant)

    def _control_spans(self, tokens: Tokens, text: str) -> list[tuple[int, int, int]]:
        """Return each control token that the text spells, without the spaces that it absorbs."""
        found = []
        for token, (start, end) in zip(*tokens, strict=True):
            if token in self._controls:
                at = text.find(self._controls[token], start, end)
                if at >= 0:
                    found.append((token, at, at + len(self._controls[token])))
                elif token != self.tokenizer.unk_token_id:  # spelt only after normalising
                    found.append((token, start, end))
        return found

    def _with_controls_only(self, text: str, meant: list[tuple[int, int, int]]) -> Tokens:
        characters = list(text)
        for token, start, end in meant:
            characters[start:end] = self._aliases[self._controls[token]].ljust(end - start)
        encoding = self._renamed.encode("".join(characters), add_special_tokens=False)
        unknown = self.tokenizer.unk_token_id
        controls = [token for token in encoding.ids if token in self._controls and token != unknown]
        if controls != [token for token, _, _ in meant if token != unknown]:
            raise InputError(
                "the prompt contains the text of a control token (a special token), which this "
                "tokenizer cannot encode as plain text; remove it from the prompt's data"
            )
        return Tokens(encoding.ids, encoding.offsets)

    @functools.cached_property
    def _aliases(self) -> dict[str, str]:
        """For each control token, a name of the same length that no ordinary text holds."""
        names = self._controls.values()
        return {name: chr(_PRIVATE_USE + i) * len(name) for i, name in enumerate(names)}

    @functools.cached_property
    def _renamed(self) -> "Tokenizer":
        """A copy of the tokenizer that knows its control tokens only by their aliases.

        `split_special_tokens` will not do: it splits the template's own tokens too, and a
        unigram model still finds them in its vocabulary.
        """
        from tokenizers import Tokenizer

        aliases = self._aliases
        spec = json.loads(self.tokenizer.backend_tokenizer.to_str())
        spec["truncation"] = spec["padding"] = None
        for token in spec["added_tokens"]:
            token["content"] = aliases.get(token["content"], token["content"])
        model = spec["model"]
        if isinstance(model["vocab"], dict):
            model["vocab"] = {aliases.get(name, name): i for name, i in model["vocab"].items()}
        else:
            model["vocab"] = [[aliases.get(name, name), score] for name, score in model["vocab"]]
        if model.get("unk_token") in aliases:
            model["unk_token"] = aliases[model["unk_token"]]
        if "merges" in model:
            model["merges"] = [
                pair
                for pair in model["merges"]
                if aliases.keys().isdisjoint([*pair, "".join(pair)])
            ]
        return Tokenizer.from_str(json.dumps(spec))

    def text(self, tokens: Sequence[int]) -> str:
        """Return the tokens as written, with no spaces cleaned away."""
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def label(self, token: int) -> str:
        r"""Return one token's text. Part of a character is shown by its bytes, such as \xe7."""
        text = self.text([token])
        if "\ufffd" not in text:
            return text
        name = self.tokenizer.convert_ids_to_tokens(token)
        if byte := _BYTE_TOKEN.fullmatch(name):
            return f"\\x{byte[1].lower()}"
        if set(name) <= _BYTE_OF.keys():
            return bytes(map(_BYTE_OF.__getitem__, name)).decode(errors="backslashreplace")
        return text
