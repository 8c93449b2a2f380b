"""The results of `evaluate`, as text to print."""

from __future__ import annotations

from typing import Any, Mapping

from .views import TITLES

_COLUMNS = {
    "rmse_mm": "RMSE mm:.0f",
    "mae_mm": "MAE mm:.0f",
    "irmse_per_km": "iRMSE/km:.2f",
    "imae_per_km": "iMAE/km:.2f",
    "rel": "REL:.4f",
    "delta1": "delta1:.4f",
    "delta2": "delta2:.4f",
    "delta3": "delta3:.4f",
}


def comparison_table(results: Mapping[str, Mapping[str, Any]]) -> str:
    """The result of `evaluate_all`: a row for each model, and one for the baseline."""
    first = next(iter(results.values()))
    models = [*results.items(), (f"{first['baseline']['name']} baseline", first["baseline"])]
    rows = [{"": name, **_compared_cells(scores)} for name, scores in models]
    titles = list(dict.fromkeys(title for row in rows for title in row))
    widths = {
        title: max(len(title), *(len(row.get(title, "")) for row in rows)) for title in titles
    }
    lines = [f"{first['frames']} frames against {first['labels']}"]
    for row in [dict(zip(titles, titles)), *rows]:
        cells = [row.get(title, "").rjust(widths[title]) for title in titles[1:]]
        lines.append("  ".join([row[""].ljust(widths[""]), *cells]).rstrip())
    lines.append(
        "The errors are of the mean depth. Known and seen through are shares of what the node "
        "publishes. Phantoms, in voxels a frame, and found need a calibration or --focal-px."
    )
    lines += [f"{name}: {scores['backend']}" for name, scores in results.items()]
    return "\n".join(lines)


def _compared_cells(scores: Mapping[str, Any]) -> dict[str, str]:
    cells = {}
    for key in "rmse_mm", "mae_mm", "irmse_per_km", "imae_per_km", "rel":
        title, form = _COLUMNS[key].split(":")
        cells[title] = f"{scores[key]:{form}}"
    if "published" in scores:
        cells["known"] = f"{scores['published']['known']:.1%}"
        cells["seen through"] = f"{scores['published']['seen_through']:.1%}"
    if scores.get("obstacles", {}).get("frames"):
        obstacles = scores["obstacles"]["published"]
        cells["phantoms"] = f"{obstacles['phantoms']:.0f}"
        cells["found"] = f"{obstacles['found']:.1%}" if "found" in obstacles else ""
    return cells


def table(results: Mapping[str, Any]) -> str:
    """The result of `evaluate`, to print."""
    rows = {"model": results, results["baseline"]["name"]: results["baseline"]}
    for band, scores in results["bands"].items():
        rows.update(
            {f"model, {band}": scores, f"baseline, {band}": results["baseline"]["bands"][band]}
        )
    columns = {key: column.split(":") for key, column in _COLUMNS.items()}
    lines = [f"{results['frames']} frames against {results['labels']}; {results['backend']}"]
    lines.append(" " * 18 + "".join(f"{title:>10}" for title, _ in columns.values()))
    for label, scores in rows.items():
        lines.append(
            f"{label:<18}"
            + "".join(f"{scores[key]:>10{form}}" for key, (_, form) in columns.items())
        )
    lines.append(
        f"{results['valid_share']:.2%} of the scored pixels are valid. Without the least confident "
        f"tenth, RMSE is {results['confident_rmse_mm']:.0f} mm."
    )
    lines.append(
        "What the node publishes: {known:.1%} known, {right:.1%} within 5 %, {seen_through:.1%} over "
        "10 % too far, {too_near:.1%} over 10 % too near.".format(**results["published"])
    )
    if "edge_mae_mm" in results:
        lines.append(f"Within 2 px of a depth edge, MAE is {results['edge_mae_mm']:.0f} mm.")
    lines += _obstacle_table(results["obstacles"])
    return "\n".join(lines)


def _obstacle_table(obstacles: Mapping[str, Any]) -> list[str]:
    if not obstacles["frames"]:
        return [
            "There is no score in 3D. It needs a calibration or --focal-px, and ground in view."
        ]
    shares = ("found", "lost", "known")
    lines = [f"Obstacles in 3D, over {obstacles['frames']} frames; phantoms are voxels a frame:"]
    lines.append(" " * 18 + "".join(f"{name:>11}" for name in ("phantoms", "unverified", *shares)))
    for name, title in TITLES.items():
        row = obstacles[name]
        cells = [f"{row['phantoms']:.0f}", f"{row['unverified']:.0f}"]
        cells += [f"{row[share]:.1%}" if share in row else "" for share in shares]
        lines.append(f"{title:<18}" + "".join(f"{cell:>11}" for cell in cells))
    return lines
