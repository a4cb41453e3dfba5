"""The README's chart: pods bound a second, for each workload."""

from benchmarks.results import distinct, median

SERIES = {
    "stock": ("kube-scheduler", "#8c959f"),
    "podberth": ("podberth", "#0969da"),
    "ceiling": ("API server's limit", "#d0d7de"),
}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 140, 50, 64, 14, 14


def draw(rows, title):
    names = [name for (name,) in distinct(rows, "workload")]
    rates = {
        (name, who): median(rows, "pods_per_s", workload=name, contender=who) or 0 for name in names for who in SERIES
    }
    scale, group = (WIDTH - LEFT - RIGHT) / max(rates.values()), len(SERIES) * BAR + GAP
    height = TOP + len(names) * group
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="10" y="22" font-size="15" font-weight="bold">{title}</text>',
    ]
    for place, (who, (label, colour)) in enumerate(SERIES.items()):
        x = LEFT + 130 * place
        parts.append(f'<rect x="{x}" y="36" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 17}" y="46">{label}</text>')
        for line, name in enumerate(names):
            y, length = TOP + line * group + place * BAR, rates[name, who] * scale
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + length + 5:.0f}" y="{y + 11}">{rates[name, who]:.0f}</text>')
    for line, name in enumerate(names):
        parts.append(f'<text x="{LEFT - 10}" y="{TOP + line * group + BAR + 11}" text-anchor="end">{name}</text>')
    return "\n".join([*parts, "</svg>", ""])
