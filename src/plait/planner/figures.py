"""Words the numbers of a plan."""


def size(bytes: float) -> str:
    units = ((3, "GB"), (2, "MB"), (1, "kB"))
    return next(
        (f"{bytes / 1000**power:.1f} {unit}" for power, unit in units if bytes >= 1000**power), f"{bytes:.0f} B"
    )


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
