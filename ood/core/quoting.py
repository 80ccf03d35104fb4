"""This module writes a user's text as a value in Hydra's override grammar."""

import re


def without_interpolation(text: str) -> str:
    """Return the string that OmegaConf resolves to this text, in which ``${`` has no meaning."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def quoted(text: str) -> str:
    """Return an override's value that Hydra reads as exactly this text."""
    # In quotes, backslashes are special only before a quote, which includes the closing one.
    doubled = re.sub(r'\\+(?="|\Z)', r"\g<0>\g<0>", without_interpolation(text))
    return '"' + doubled.replace('"', '\\"') + '"'
