"""Seeded arguments for each compiled kernel, in the order and with the names of kernels.h."""

from types import SimpleNamespace as Arguments

import numpy as np

from jetson_completion_core.frame import _native
from jetson_completion_core.geometry.projection import Pinhole

X, Y, Z, COLUMN, ROW, RED, GREEN, BLUE = range(8)
LIDAR = slice(11, 14)
KERNELS = sorted(name for name, each in vars(_native).items() if callable(each))
EXTREMES = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, -(2**31), 1e-45, 0, -0.5, -1])


def call(kernel, arguments):
    return getattr(_native, kernel)(*vars(arguments).values())


def unwritten(shape, dtype=np.float32):
    """An output array. Its values are not zero, so that a kernel cannot rely on that."""
    return np.full(shape, 77, dtype)


class Inputs:
    """A camera of a random size, with `size` returns. Each kernel has a method of its own name."""

    def __init__(self, seed, size):
        self.random, self.size = np.random.default_rng(seed), size
        self.height, self.width = self.random.integers(17, 45, 2).tolist()
        self.shape = self.height, self.width
        self.cell_px = 2 + seed % 3
        self.cells = -(-self.height // self.cell_px), -(-self.width // self.cell_px)
        self.camera = Pinhole(self.width, self.height, 30, 32, self.width / 2, self.height / 2)

    def uniform(self, low, high, shape):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def flags(self):
        return self.random.random(self.size) < 0.8

    def with_extremes(self, values, share=0.03):
        chosen = self.random.random(values.shape) < share
        with np.errstate(all="ignore"):
            values[chosen] = self.random.choice(EXTREMES, chosen.sum())
        return values

    def table(self):
        """Returns on three walls, some outside the image, and a few whose pixel is no number."""
        table, camera = self.uniform(-1, 1, (_native.FIELDS, self.size)), self.camera
        table[Z] = self.random.choice([2, 2.3, 9], self.size) + self.uniform(0, 0.1, self.size)
        table[COLUMN] = self.uniform(-2, self.width + 1, self.size)
        table[ROW] = self.uniform(-2, self.height + 1, self.size)
        table[X] = (table[COLUMN] - camera.cx) / camera.fx * table[Z]
        table[Y] = (table[ROW] - camera.cy) / camera.fy * table[Z]
        table[RED : BLUE + 1] = self.uniform(0, 255, (3, self.size))
        self.with_extremes(table[COLUMN : ROW + 1])
        return table

    def rgb(self):
        return self.random.integers(0, 256, (*self.shape, 3), np.uint8)

    def depth_m(self, shape):
        """Two walls in patches of 3x3 pixels, so that there are edges and smooth parts."""
        walls = self.random.choice([2, 5], shape).repeat(3, 0).repeat(3, 1)[: shape[0], : shape[1]]
        return walls.astype(np.float32) + self.uniform(0, 0.1, shape)

    def sparse_m(self):
        return self.uniform(1, 8, self.shape) * (self.random.random(self.shape) < 0.1)

    def motion(self, scale=0.05):
        """A 4x4 rigid transform near the identity."""
        turn = np.cross(np.eye(3), self.random.normal(0, scale / 2, 3))
        matrix = np.eye(4)
        matrix[:3, :3] = np.linalg.solve(np.eye(3) - turn, np.eye(3) + turn)
        matrix[:3, 3] = self.random.normal(0, 2 * scale, 3)
        return matrix

    def indexed(self):
        arguments = self.index_returns()
        call("index_returns", arguments)
        return arguments

    def project(self):
        points = self.with_extremes(self.uniform((-3, -3, -1), (3, 3, 9), (self.size, 3)))
        points[3::50] = 0
        at_start = self.motion()
        at_start[:3, 3] = 0.05, 0, 0.8  # The camera sees the LiDAR, and so a point of three zeros.
        return Arguments(
            points=points,
            offsets_s=self.uniform(0, 0.1, self.size),
            at_start=at_start,
            per_second=self.motion(0.3) - np.eye(4),
            camera=self.camera,
            nearest_m=0.5,
            farthest_m=8.0,
            table=unwritten((_native.FIELDS, self.size)),
            shots=unwritten(self.size, np.int32),
        )

    def move(self):
        return Arguments(
            table=self.table(),
            after_from_before=self.motion(),
            camera=self.camera,
            nearest_m=2.2,
            in_view=self.flags(),
        )

    def copy_chosen(self):
        chosen = self.flags()
        copy = unwritten((_native.FIELDS, chosen.sum()))
        return Arguments(table=self.table(), chosen=chosen, copy=copy)

    def draw(self):
        depth_m = self.uniform(1, 5, self.cells) * (self.random.random(self.cells) < 0.5)
        return Arguments(
            table=self.table(), chosen=self.flags(), cell_px=float(self.cell_px), depth_m=depth_m
        )

    def look_up(self):
        return Arguments(
            table=self.table(),
            map=self.uniform(1, 5, self.cells),
            cell_px=float(self.cell_px),
            values=unwritten(self.size),
        )

    def add_up(self):
        return Arguments(
            table=self.table(),
            weights=self.uniform(1, 2, self.size),
            cell_px=float(self.cell_px),
            sums=unwritten(self.cells),
        )

    def index_returns(self):
        return Arguments(
            table=self.table(),
            chosen=self.flags(),
            cell_px=float(self.cell_px),
            nearest_m=unwritten(self.cells),
            above=unwritten(self.cells, np.int32),
            below=unwritten(self.cells, np.int32),
        )

    def close_gaps(self):
        inverse = unwritten(self.shape)
        return Arguments(
            nearest_m=self.sparse_m(), down=self.cell_px, across=self.cell_px - 2, inverse=inverse
        )

    def between(self):
        index = self.indexed()
        return Arguments(
            table=self.table(),
            scan=index.table,
            above=index.above,
            below=index.below,
            cell_px=index.cell_px,
            reach_px=6.0,
            found=unwritten((4, self.size)),
        )

    def find_company(self):
        table = self.table()
        table[:, 1::20] = table[:, :-1:20]  # As in a LiDAR's dual-return mode.
        return Arguments(
            table=table,
            radii_px=self.flags() * self.uniform(2, 6, self.size),
            camera=self.camera,
            widest_px=3.0,
            noise_px=0.5,
            noise_m=0.03,
            enough=3,
            counts=unwritten(self.size, np.int32),
            on_a_line=self.flags(),
        )

    def group(self):
        index = self.indexed()
        return Arguments(
            table=index.table,
            chosen=index.chosen,
            above=index.above,
            cell_px=index.cell_px,
            reach_px=4.0,
            gap_m=0.03,
            gap_share=0.01,
            groups=unwritten(self.size, np.int32),
        )

    def find_mixed(self):
        index = self.indexed()
        return Arguments(
            table=index.table,
            from_lidar=index.table.copy(),
            nearest_m=index.nearest_m,
            above=index.above,
            below=index.below,
            cell_px=index.cell_px,
            camera=self.camera,
            reach_px=8.0,
            farthest_m=8.0,
            noise_m=0.05,
            gap_m=2.5,
            level_background=0.5,
            level_object=0.8,
            edges_m=unwritten(self.size),
        )

    def fit_motion(self):
        table = self.table()
        return Arguments(
            points=table[:3].copy(),
            seen_px=table[COLUMN : ROW + 1].T.copy(),
            on_planes=np.vstack([table[:3], np.zeros((4, self.size), np.float32)]),
            camera=self.camera,
            widths_px=np.float32([8, 4, 2, 1, 0.5, 0.5]),
            stiffness=np.float32([1e-3, 1e-3]),
            motion=self.motion(),
            errors_px=unwritten(self.size),
        )

    def fit_planes(self):
        """Patch 0 is a wall, 1 is rough, 2 has a single beam, 3 has few points, and 4 has none."""
        patches = self.random.choice(6, self.size, p=[0.3, 0.3, 0.3, 0.02, 0, 0.08])
        rays = self.uniform(-0.1, 0.1, (3, self.size))
        rays[0], rays[2, patches == 2] = 1, 0.05
        ahead_m = 4 / (1 + 0.5 * rays[1]) + self.uniform(-0.01, 0.01, self.size)
        ahead_m[patches == 1] += self.uniform(-0.3, 0.3, np.count_nonzero(patches == 1))
        return Arguments(
            points=rays * ahead_m,
            patches=patches.astype(np.int32),
            fewest=20,
            least_spread_rad=0.014,
            noise_m=0.02,
            rough_share=0.005,
            planes=unwritten((5, 3), float),
        )

    def try_shifts(self):
        table = self.table()
        table[GREEN, 5::10] = np.nan
        return Arguments(
            table=table, rgb=self.rgb(), step_px=3, most_levels=90.0, costs=unwritten((3, 5))
        )

    def take_colours(self):
        return Arguments(table=self.table(), rgb=self.rgb())

    def compare_colours(self):
        table = self.table()
        table[RED : BLUE + 1, 5::10] = np.nan
        return Arguments(
            table=table,
            rgb=self.rgb(),
            reach_px=2,
            share=0.1,
            levels=8.0,
            found=unwritten((3, self.size)),
        )

    def along_rays(self):
        table, scan = self.table(), self.table()
        table[:3, 5::10] *= -1  # Behind the LiDAR.
        scan[:3, 5::10] *= -1
        return Arguments(
            table=table,
            scan=scan,
            lidar_m=self.uniform(-0.2, 0.2, 3),
            camera=self.camera,
            across_px=2.0,
            down_px=1.0,
            spread=self.cell_px - 2,
            beyond_m=self.uniform(0, 20, self.size),
        )

    def thin(self):
        return Arguments(
            table=self.table(),
            ranks=self.uniform(0, 1, self.size),
            camera=self.camera,
            across_px=4.0,
            down_px=2.5,
            chosen=self.flags(),
        )

    def mask(self):
        top, bottom = self.random.integers(0, self.height // 4 + 1, 2).tolist()
        shape = self.height - top - bottom, self.width
        return Arguments(
            mean_m=self.depth_m(shape),
            confidence=self.uniform(0, 1, shape),
            surface_m=self.depth_m(shape),
            sparse_m=self.sparse_m(),
            off_scene=self.random.random(self.shape) < 0.1,
            top=top,
            least_confidence=self.random.choice(np.float32([0, 0.25, 0.5, np.inf]), self.cells),
            cell_px=self.cell_px,
            same_surface=1.25,
            usual_confidence=0.25,
            farthest_m=5.0625,
            mean_out=unwritten(self.shape),
            confidence_out=unwritten(self.shape),
            surface_out=unwritten(self.shape),
            valid_out=np.ones(self.shape, bool),
        )

    def enlarge(self):
        small_m = self.depth_m(self.shape)
        small_m[self.random.random(self.shape) < 0.05] = np.nan
        large_m = unwritten(self.shape + self.random.integers(0, 60, 2))
        table = self.table()
        call("draw", Arguments(table=table, chosen=self.flags(), cell_px=1.0, depth_m=small_m))
        return Arguments(small_m=small_m, smooth_share=0.02, table=table, large_m=large_m)

    def make_cloud(self):
        depth_m = self.depth_m(self.shape)
        depth_m[self.random.random(self.shape) < 0.1] = np.nan
        return Arguments(
            depth_m=depth_m,
            confidence=self.uniform(0, 1, self.shape),
            sparse_m=self.sparse_m(),
            remembered_m=np.nan_to_num(depth_m)
            * (self.uniform(0, 1, self.shape) + 0.5).round(1)
            * (self.sparse_m() > 0),
            rgb=self.rgb(),
            camera=self.camera,
            origin_m=self.uniform(-1, 1, 3),
            least_confidence=0.25,
            stride=self.cell_px - 1,
            step_m=0.05,
            step_share=0.015,
            points=unwritten((self.height * self.width, 4)),
        )

    def locate_on_ground(self):
        scales = 10 ** self.uniform(-2, 3, (self.size, 1))
        return Arguments(
            points=self.uniform(-1, 1, (self.size, 4)) * scales,
            level_from_camera=self.motion(),
            cells=unwritten(self.size, np.int32),
            heights_m=unwritten(self.size),
            ranges_m=unwritten(self.size),
        )

    def walk_ground(self):
        """The cells are in the first and the last sectors, and on the outer rings too."""
        rings, sectors = _native.GROUND_GRID
        cells = self.random.integers(0, rings, self.size) * sectors
        return Arguments(
            cells=(cells + self.random.integers(-2, 2, self.size) % sectors).astype(np.int32),
            heights_m=self.uniform(-1, 1, self.size),
            max_slope=0.25,
            step_m=0.04,
            step_per_m=0.002,
            seen_share=0.1,
            levels_m=unwritten((rings, sectors)),
            reached_m=unwritten((rings, sectors)),
        )

    def pick_obstacles(self):
        cells, points = np.prod(_native.GROUND_GRID), self.uniform(0, 1, (self.size, 4))
        points[:, :3] = self.table()[:3].T
        return Arguments(
            points=points,
            cells=self.random.integers(0, cells, self.size, np.int32),
            heights_m=self.uniform(-1, 1, self.size),
            ranges_m=self.uniform(0, 20, self.size),
            levels_m=self.uniform(-1, 1, cells),
            trusted=self.random.random(cells) < 0.3,
            step_m=0.1,
            step_per_m=0.02,
            camera=self.camera,
            origin_m=self.uniform(-0.2, 0.2, 3),
            confidence=self.uniform(0, 1, self.shape),
            remembered_m=self.sparse_m(),
            least_confidence=0.7,
            picked=unwritten((self.size, 4)),
        )
