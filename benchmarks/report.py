"""Measurements as Markdown tables and as a chart. Runs are always given newest first."""

from .targets import TARGETS, targets_beside
from .workloads import FLOORS, WORKLOADS, is_ours


def describe_measurement(measurement):
    """Such as "94 ms, 39 MB"."""
    if measurement["bytes"] is None:
        return _time(measurement["seconds"])
    return f"{_time(measurement['seconds'])}, {measurement['bytes'] / 1e6:,.0f} MB"


def _number(value):
    decimals = 0 if value >= 20 else 1 if value >= 2 else 2
    return f"{value:,.{decimals}f}"


def _time(seconds):
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(1000 * seconds)} ms"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _merged(runs):
    """Yield each measured workload with its contenders, from the newest run that had its peers."""
    for workload in WORKLOADS:
        candidates = [run.measured[workload.name] for run in runs if workload.name in run.measured]
        with_peers = [measured for measured in candidates if not all(map(is_ours, measured))]
        if candidates:
            yield workload, (with_peers or candidates)[0]


def workloads_table(runs):
    """One row for each workload: retreval's ways on the left, and the others on the right."""
    rows, last_title = [], None
    for workload, measured in _merged(runs):
        first_seconds = next(iter(measured.values()))["seconds"]
        ours, others = [], []
        for contender, measurement in measured.items():
            text = describe_measurement(measurement)
            if is_ours(contender):
                way = contender.removeprefix("retreval").lstrip(", ")
                ours.append(f"{way}: {text}" if way else f"**{text}**")
            else:
                multiple = _number(measurement["seconds"] / first_seconds)
                others.append(f"{contender}: {text} ({multiple}×)")
        label = f"`{workload.name}`"
        if workload.title != last_title:
            label += f"<br>{workload.title}"
        last_title = workload.title
        rows.append([label, "<br>".join(ours), "<br>".join(others)])
    return _table(["workload", "retreval", "others (and their time over retreval's)"], rows)


def targets_table(runs, with_unmeasured=False):
    rows = []
    for target in [*TARGETS, *targets_beside(runs)]:
        bound = f"≤ {target.at_most:,}" if target.at_least is None else f"≥ {target.at_least:,}"
        value = target.newest_value(runs)
        if value is not None:
            verdict = "yes" if target.is_met(value) else "**no**"
            rows.append([target.what, bound + target.unit, _number(value) + target.unit, verdict])
        elif with_unmeasured:
            rows.append([target.what, bound + target.unit, "not measured", ""])
    return _table(["target", "bound", "measured", "met"], rows)


def draw_chart(runs, path):
    """Draw a bar for each workload with peers: the lead over the quickest of them."""
    from matplotlib.figure import Figure

    labels, multiples, notes = [], [], []
    for workload, measured in _merged(runs):
        seconds = {contender: entry["seconds"] for contender, entry in measured.items()}
        peers = [name for name in seconds if not is_ours(name) and name not in FLOORS]
        if peers and workload.group not in ("density", "size"):
            quickest = min(peers, key=seconds.get)
            ours = next(iter(seconds.values()))
            labels.append(workload.name)
            multiples.append(seconds[quickest] / ours)
            notes.append(f"{_time(ours)}; {quickest}: {_time(seconds[quickest])}")

    figure = Figure(figsize=(9, 0.9 + 0.3 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.barh(labels, [multiple - 1 for multiple in multiples], left=1, color="#0b6fb8")
    for row, (multiple, note) in enumerate(zip(multiples, notes, strict=True)):
        axes.text(1.05 * max(multiple, 1), row, note, fontsize=8, verticalalignment="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(0.8 * min([1, *multiples]), 12 * max([1, *multiples]))
    axes.invert_yaxis()
    axes.set_xlabel("how many times as fast retreval is as the quickest other contender")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
