"""Printing figures as Markdown."""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
