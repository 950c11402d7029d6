"""Settings and shell scripts without their comments. Like `ledger`, it must run on Python 3.8."""

from __future__ import annotations

import re

_INI_COMMENT = re.compile(rb"(?m)^\s*[#;].*\n?|^\s*\n")  # `colour = #fff` has a value there
_TEXT_OR_COMMENT = re.compile(
    rb"""(?mx)
    (?P<text>  # in which a hash sign or an empty line means something
        "{3} [\s\S]*? "{3} | '{3} [\s\S]*? '{3}
      | " (?: \\[\s\S] | [^"\\] )* " | (?<!\w) ' [^']* ' | \\[\s\S]
      | <<-? [ ]* ['"]? (?P<end>\w+) [\s\S]*? ^\t* (?P=end) $  # a here-document
      | [|>] [-+\d]* (?:[ ]+\#.*)? \s*\n (?P<indent>[ ]+) .* (?: \s*\n (?P=indent) .* )*  # in YAML
    )
    | (?:\s+|^) \# (?! ! | [ ]*@package | SBATCH ) .*  # these three are orders
    | \s+ (?=\n)
    """
)


def without_comments(path: str, text: bytes) -> bytes:
    """Also without empty lines. A file of another kind stays as it is."""
    if path.endswith((".ini", ".cfg", ".conf")):
        return _INI_COMMENT.sub(b"", text).strip()
    is_shell = path.endswith((".sh", ".bash")) or re.match(rb"#!.*[/ ](ba|da|k|z)?sh\b", text)
    if is_shell or path.endswith((".yaml", ".yml", ".toml", ".gin", ".env", ".R")):
        return _TEXT_OR_COMMENT.sub(rb"\g<text>", text).strip()
    return text
