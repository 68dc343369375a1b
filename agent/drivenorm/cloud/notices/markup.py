"""Writes a notice as text, HTML or Markdown, so that what vehicles sent stays text."""

import html
import re
import unicodedata
from typing import NamedTuple

_JOINER = "\N{WORD JOINER}"  # it does not show, and ends a mention or a link
_MENTION_OR_LINK = re.compile(r"(?<!\w)@|@(?=everyone|here)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_DOMAIN_OR_ADDRESS = re.compile(r"(?<=\w)(?=\.[^\W\d]|@)")
_CHAT_MARKUP = re.compile(r"[\\*~`|<>\[\]]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#-]")
_TO_FULL_WIDTH = ord("\N{FULLWIDTH ASTERISK}") - ord("*")


class Line(NamedTuple):
    text: str
    link: str = ""


class Notice(NamedTuple):
    title: str  # goes into headers as it is, so it must be safe in any markup
    lines: list[Line]


def render(lines: list[Line], markup: str, is_chat: bool, max_length: int) -> str:
    """The last line, which has the link, is kept. Those before it go if they do not fit."""
    *rest, last = (_render_line(line, markup, is_chat) for line in lines)
    newline = {"html": "<br>\n", "markdown": "\n\n"}.get(markup, "\n")
    while len(body := newline.join([*rest, last])) > max_length and rest:
        rest.pop()
    return body


def _render_line(line: Line, markup: str, is_chat: bool) -> str:
    text = "".join(" " if _is_control(each) else each for each in line.text)
    text, link = _MENTION_OR_LINK.sub(rf"\g<0>{_JOINER}", text), line.link
    if markup == "html":
        text, link = html.escape(text), link and '<a href="{0}">{0}</a>'.format(html.escape(link))
    elif markup == "markdown" or is_chat:
        # Chats find markup in plain text too, and agree on no way to escape it. None of them
        # gives a meaning to the full-width form of a character.
        text = _CHAT_MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), text)
        text = _DOMAIN_OR_ADDRESS.sub(_JOINER, text)
        link = f"[Open]({link})" if link and markup == "markdown" else link
    return f"{text} {link}".strip()


def _is_control(character: str) -> bool:
    """Whether it could start a line, or turn the direction of the text around it."""
    is_turn = unicodedata.bidirectional(character) in ("LRE", "RLE", "LRO", "RLO", "LRI", "RLI")
    return is_turn or unicodedata.category(character) in ("Cc", "Zl", "Zp")
