"""No input makes a kernel leave its arrays. `make sanitise` also catches stray reads in these tests."""

import dataclasses

import numpy as np
import pytest
from kernel_arguments import COLUMN, EXTREMES, KERNELS, ROW, Inputs, Z, call
from numpy.testing import assert_array_equal

from jetson_completion_core.frame import _native

WHOLE_EXTREMES = [-(2**31), -2, -1, 0, 1, 1023, 2**31 - 1]
every_kernel = pytest.mark.parametrize("kernel", KERNELS)


def arrays_of(arguments):
    return {name: each for name, each in vars(arguments).items() if isinstance(each, np.ndarray)}


def outcome(kernel, arguments):
    try:
        return call(kernel, arguments)
    except ValueError as error:
        return str(error)


def stays_within_its_arrays(kernel, arguments):
    """Calls the kernel twice, and returns its result or its reason for refusing.

    First each array has memory of its own, which a sanitiser guards. Then each is cut out of a
    larger one. What lies around it must neither be changed, nor change the result.
    """
    alone = {name: each.copy() for name, each in arrays_of(arguments).items()}
    surrounded, insides, margins = {}, {}, {}
    for name, each in alone.items():
        # Points come without gaps between them, and so do the values of a pixel.
        margins[name] = [(3, 3), (0, 0) if name == "points" else (3, 3), (0, 0)][: each.ndim]
        surrounded[name] = np.pad(each, margins[name], constant_values=1)
        inside = (slice(m, m + length) for (m, _), length in zip(margins[name], each.shape))
        insides[name] = surrounded[name][tuple(inside)]
    results = [
        outcome(kernel, type(arguments)(**{**vars(arguments), **arrays}))
        for arrays in (alone, insides)
    ]
    assert results[0] == results[1]
    for name, each in alone.items():
        expected = np.pad(each, margins[name], constant_values=1)
        assert np.array_equal(surrounded[name], expected, equal_nan=True), name
    return results[0]


@every_kernel
def test_nan_infinite_and_huge_values_in_the_arrays(kernel):
    for seed in range(30):
        inputs = Inputs(seed, 300)
        arguments = getattr(inputs, kernel)()
        for each in arrays_of(arguments).values():
            share = inputs.random.choice([0, 0.02, 0.3, 1])
            if each.dtype.kind == "f":
                inputs.with_extremes(each, share)
            elif each.dtype == np.int32:
                chosen = inputs.random.random(each.shape) < share
                each[chosen] = inputs.random.choice([*WHOLE_EXTREMES, inputs.size], chosen.sum())
        result = stays_within_its_arrays(kernel, arguments)
        assert not isinstance(result, str) or result == "a cell lies outside the grid"


@every_kernel
def test_nan_infinite_and_huge_numbers_and_cameras(kernel):
    arguments = getattr(Inputs(0, 100), kernel)()
    for name, sound in list(vars(arguments).items()):
        values = {float: EXTREMES.tolist(), int: WHOLE_EXTREMES}.get(type(sound), [])
        if name == "camera":
            changes = [{f: v} for f in ("fx", "fy", "cx", "cy") for v in EXTREMES.tolist()]
            changes += [{f: v} for f in ("width", "height") for v in WHOLE_EXTREMES]
            values = [dataclasses.replace(sound, **change) for change in changes]
        for value in values:
            setattr(arguments, name, value)
            stays_within_its_arrays(kernel, arguments)
        setattr(arguments, name, sound)


@every_kernel
def test_an_empty_table_is_no_error(kernel):
    assert not isinstance(stays_within_its_arrays(kernel, getattr(Inputs(0, 0), kernel)()), str)


@every_kernel
def test_arrays_that_are_too_short_or_empty(kernel):
    arguments = getattr(Inputs(0, 100), kernel)()
    sound = arrays_of(arguments)
    for kept in 0, 1, -1:
        for name, each in sound.items():
            for axis in range(each.ndim):
                setattr(arguments, name, each.take(np.arange(each.shape[axis])[:kept], axis))
                stays_within_its_arrays(kernel, arguments)
            setattr(arguments, name, each)


@every_kernel
@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (1, 1), (1, 9), (9, 1)])
def test_empty_and_tiny_images(kernel, shape):
    inputs = Inputs(0, 100)
    inputs.shape = inputs.height, inputs.width = shape
    inputs.cells = tuple(-(-length // inputs.cell_px) for length in shape)
    stays_within_its_arrays(kernel, getattr(inputs, kernel)())


@every_kernel
def test_an_array_of_another_type_or_layout_is_refused(kernel):
    arguments = getattr(Inputs(0, 100), kernel)()
    for name, each in arrays_of(arguments).items():
        for wrong in np.zeros(each.shape, np.int16), [0.0], None, each[None, None, None]:
            setattr(arguments, name, wrong)
            with pytest.raises(TypeError):
                call(kernel, arguments)
        setattr(arguments, name, each[..., ::-1])
        with pytest.raises(ValueError, match="adjacent"):
            call(kernel, arguments)
        setattr(arguments, name, each)


def test_a_read_only_array_is_read_but_never_written():
    a = Inputs(0, 100).look_up()
    a.table.flags.writeable = a.map.flags.writeable = False
    call("look_up", a)
    a.values.flags.writeable = False
    with pytest.raises((ValueError, BufferError), match="read-only"):
        call("look_up", a)


def test_any_point_gets_a_cell_of_the_grid():
    inputs = Inputs(0, 5000)
    a = inputs.locate_on_ground()
    a.level_from_camera = np.eye(4)
    inputs.with_extremes(a.points, 0.7)
    call("locate_on_ground", a)
    assert 0 <= a.cells.min() and a.cells.max() < np.prod(_native.GROUND_GRID)


def test_a_heap_of_returns_in_one_place_counts_as_one_shot():
    a = Inputs(0, 3000).find_company()
    a.table[:] = a.table[:, :1]
    a.table[[COLUMN, ROW, Z]] = 5
    call("find_company", a)
    assert_array_equal(a.counts, 0)
