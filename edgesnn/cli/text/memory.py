"""The memory plan, as `export` and `inspect` show it."""

from __future__ import annotations

from edgesnn.cli.text.layout import Lines, Summary, row, table


def memory_plan(s: Summary) -> Lines:
    for title, key in (("RAM", "memory"), ("Flash", "flash")):
        sizes = {role: list(both.values()) for role, both in s[key].items()}
        sizes["total"] = [sum(column) for column in zip(*sizes.values(), strict=True)]
        header = [f"{title} at {s['plan']['precision']}, bytes", "inference", "learning"]
        yield ""
        yield from table(header, [[role, *map("{:,}".format, n)] for role, n in sizes.items()])
    yield ""
    if board := s["board"]:
        used = f"{s['ram_bytes']:,} of {board['ram']:,} bytes of RAM"
        yield row("Fits", f"{board['name']}, in {used}")
        yield row("Gives up", "; ".join(s["plan"]["given_up"]) or "nothing")
    if sectors := s["sectors"]:
        program, *slots = map(_run, (sectors["program"], *sectors["slots"]))
        vectors = ", with its vector table in 0" if sectors["program"][0] else ""
        yield row("Sectors", f"program: {program}{vectors}; saved states: {' and '.join(slots)}")
    days = s["flash_life_days"]
    life = f"{days / 365.25:,.1f} years" if days > 1000 else f"{days:,.1f} days"
    yield row("Flash life", f"{life}, at a save every {s['save_every_s']:g} s (--save-every)")
    yield "On a Raspberry Pi, this counts the model's buffers, and not the Python interpreter."


def _run(numbers: list[int]) -> str:
    return f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0])
