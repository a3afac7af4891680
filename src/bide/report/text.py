"""Text that is safe to show in a terminal, whatever file it came from."""

from rich.text import Text


def plain(text: object, style: str = "") -> Text:
    """Text that is never markup, and whose control characters show as escapes."""
    shown = (c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
    return Text("".join(shown), style=style)
