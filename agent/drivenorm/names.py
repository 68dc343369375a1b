"""What may name a vehicle, a driver or a region, and how such a name is spelled."""

import unicodedata

NEIGHBOUR = "-"  # the sender of a message overheard from an unknown vehicle; it gets no profile
MAX_NAME_LENGTH = 128


def is_name(text: str) -> bool:
    """Whether the text is safe to use as one level of an MQTT topic, and to print."""
    return 0 < len(text) <= MAX_NAME_LENGTH and text.isprintable() and not set(text) & set("/+#")


def normal_name(text: str) -> str:
    """One spelling for a name whose accents may be stored with their letters or apart."""
    return unicodedata.normalize("NFC", text)


def check_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"use 1 to {MAX_NAME_LENGTH} printable characters, without / + or #")
    return text
