"""The results as a Markdown table and a chart."""


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def contests(result):
    """For each target ratio, the fastest peer among those that share it, accurate or not."""
    ran = [row for row in result["peers"] if "seconds" in row]
    for target in dict.fromkeys(row["target"] for row in ran):
        yield min((row for row in ran if row["target"] == target), key=lambda row: row["seconds"])


def lines(result):
    for row in contests(result):
        ratio = row["seconds"] / result["seconds"]
        shown = f"{float(f'{ratio:.3g}'):,g}×"
        peer = row["peer"] + " †" * (not row["accurate"])
        verdict = shown if ratio >= row["target"] else f"**{shown} (short)**"
        times = (duration(result["seconds"]), duration(result["default"]), peer, duration(row["seconds"]))
        yield f"| {result['job']} | {' | '.join(times)} | {verdict} | {row['target']:.3g}× |"


def details(result):
    for row in result["peers"]:
        if "missing" in row:
            yield f"{row['peer']}: missing ({row['missing']})"
        else:
            yield f"{row['peer']}: {duration(row['seconds'])} at setting {row['setting']}, excess {row['excess']:.0e}"


def table(results):
    header = [
        "| Job | cvxreg, `tol=1e-6` | default `tol` | Fastest peer | Its time | Ratio | Aim |",
        "|---|--:|--:|---|--:|--:|--:|",
    ]
    return "\n".join(header + [line for result in results for line in lines(result)])


def chart(results, path):
    import matplotlib.pyplot as plt

    rows = [
        (f"{r['job']}  vs {row['peer']}", row["seconds"] / r["seconds"], row["target"])
        for r in results
        for row in contests(r)
    ]
    labels, ratios, targets = zip(*rows)
    figure, ax = plt.subplots(figsize=(10, 0.3 * len(rows) + 1.2), layout="constrained")
    colours = ["#2a7ab0" if ratio >= target else "#d9822b" for ratio, target in zip(ratios, targets)]
    ax.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    ax.scatter(targets, labels, marker="|", s=160, color="black", zorder=3, label="aim (orange bars fall short of it)")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="peer's time ÷ cvxreg's time", ylim=(len(rows) - 0.5, -0.5), xlim=(0.08, None))
    ax.legend(loc="lower right")
    figure.savefig(path, dpi=100)
