"""The types of the compiled loops. native/kernels.h says what each of them does."""

import numpy as np

from ..geometry.projection import Pinhole

FIELDS: int
GROUND_GRID: tuple[int, int]

def project(
    points: np.ndarray,
    offsets_s: np.ndarray,
    at_start: np.ndarray,
    per_second: np.ndarray,
    camera: Pinhole,
    nearest_m: float,
    farthest_m: float,
    table: np.ndarray,
    shots: np.ndarray,
    /,
) -> int: ...
def move(
    table: np.ndarray,
    after_from_before: np.ndarray,
    camera: Pinhole,
    nearest_m: float,
    in_view: np.ndarray,
    /,
) -> None: ...
def copy_chosen(table: np.ndarray, chosen: np.ndarray, copy: np.ndarray, /) -> None: ...
def draw(table: np.ndarray, chosen: np.ndarray, cell_px: float, depth_m: np.ndarray, /) -> None: ...
def look_up(table: np.ndarray, map: np.ndarray, cell_px: float, values: np.ndarray, /) -> None: ...
def add_up(table: np.ndarray, weights: np.ndarray, cell_px: float, sums: np.ndarray, /) -> None: ...
def index_returns(
    table: np.ndarray,
    chosen: np.ndarray,
    cell_px: float,
    nearest_m: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    /,
) -> None: ...
def close_gaps(nearest_m: np.ndarray, down: int, across: int, inverse: np.ndarray, /) -> None: ...
def between(
    table: np.ndarray,
    scan: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    cell_px: float,
    reach_px: float,
    found: np.ndarray,
    /,
) -> None: ...
def find_company(
    table: np.ndarray,
    radii_px: np.ndarray,
    camera: Pinhole,
    widest_px: float,
    noise_px: float,
    noise_m: float,
    enough: int,
    counts: np.ndarray,
    on_a_line: np.ndarray,
    /,
) -> None: ...
def group(
    table: np.ndarray,
    chosen: np.ndarray,
    above: np.ndarray,
    cell_px: float,
    reach_px: float,
    gap_m: float,
    gap_share: float,
    groups: np.ndarray,
    /,
) -> None: ...
def find_mixed(
    table: np.ndarray,
    from_lidar: np.ndarray,
    nearest_m: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    cell_px: float,
    camera: Pinhole,
    reach_px: float,
    farthest_m: float,
    noise_m: float,
    gap_m: float,
    level_background: float,
    level_object: float,
    edges_m: np.ndarray,
    /,
) -> None: ...
def fit_motion(
    points: np.ndarray,
    seen_px: np.ndarray,
    on_planes: np.ndarray,
    camera: Pinhole,
    widths_px: np.ndarray,
    stiffness: np.ndarray,
    motion: np.ndarray,
    errors_px: np.ndarray,
    /,
) -> None: ...
def fit_planes(
    points: np.ndarray,
    patches: np.ndarray,
    fewest: int,
    least_spread_rad: float,
    noise_m: float,
    rough_share: float,
    planes: np.ndarray,
    /,
) -> None: ...
def try_shifts(
    table: np.ndarray, rgb: np.ndarray, step_px: int, most_levels: float, costs: np.ndarray, /
) -> None: ...
def take_colours(table: np.ndarray, rgb: np.ndarray, /) -> None: ...
def compare_colours(
    table: np.ndarray,
    rgb: np.ndarray,
    reach_px: int,
    share: float,
    levels: float,
    found: np.ndarray,
    /,
) -> None: ...
def along_rays(
    table: np.ndarray,
    scan: np.ndarray,
    lidar_m: np.ndarray,
    camera: Pinhole,
    across_px: float,
    down_px: float,
    spread: int,
    beyond_m: np.ndarray,
    /,
) -> None: ...
def thin(
    table: np.ndarray,
    ranks: np.ndarray,
    camera: Pinhole,
    across_px: float,
    down_px: float,
    chosen: np.ndarray,
    /,
) -> None: ...
def mask(
    mean_m: np.ndarray,
    confidence: np.ndarray,
    surface_m: np.ndarray,
    sparse_m: np.ndarray,
    off_scene: np.ndarray,
    top: int,
    least_confidence: np.ndarray,
    cell_px: int,
    same_surface: float,
    usual_confidence: float,
    farthest_m: float,
    mean_out: np.ndarray,
    confidence_out: np.ndarray,
    surface_out: np.ndarray,
    valid_out: np.ndarray,
    /,
) -> bool: ...
def enlarge(
    small_m: np.ndarray, smooth_share: float, table: np.ndarray, large_m: np.ndarray, /
) -> None: ...
def make_cloud(
    depth_m: np.ndarray,
    confidence: np.ndarray,
    sparse_m: np.ndarray,
    remembered_m: np.ndarray,
    rgb: np.ndarray,
    camera: Pinhole,
    origin_m: np.ndarray,
    least_confidence: float,
    stride: int,
    step_m: float,
    step_share: float,
    points: np.ndarray,
    /,
) -> int: ...
def locate_on_ground(
    points: np.ndarray,
    level_from_camera: np.ndarray,
    cells: np.ndarray,
    heights_m: np.ndarray,
    ranges_m: np.ndarray,
    /,
) -> None: ...
def walk_ground(
    cells: np.ndarray,
    heights_m: np.ndarray,
    max_slope: float,
    step_m: float,
    step_per_m: float,
    seen_share: float,
    levels_m: np.ndarray,
    reached_m: np.ndarray,
    /,
) -> None: ...
def pick_obstacles(
    points: np.ndarray,
    cells: np.ndarray,
    heights_m: np.ndarray,
    ranges_m: np.ndarray,
    levels_m: np.ndarray,
    trusted: np.ndarray,
    step_m: float,
    step_per_m: float,
    camera: Pinhole,
    origin_m: np.ndarray,
    confidence: np.ndarray,
    remembered_m: np.ndarray,
    least_confidence: float,
    picked: np.ndarray,
    /,
) -> int: ...
