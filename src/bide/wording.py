"""Words that messages and reports in every layer share."""


def counted(count: int, noun: str) -> str:
    """As in "1 job" and "2,000 jobs". The noun may come with its s."""
    return f"{count:,} {noun.removesuffix('s')}{'s' * (count != 1)}"
