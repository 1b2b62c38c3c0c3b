"""One measured figure beside its target."""


def report(what: str, value: float, target: float, unit: str = "×") -> None:
    print(f"  {what:<64}{value:>8.2f} {unit:<4} target {target:<5g}{'met' if value <= target else 'MISSED'}")
