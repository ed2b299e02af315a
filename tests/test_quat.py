"""`warpenvs.quat` against SciPy and MuJoCo, and traced against itself on NumPy."""

import mujoco
import numpy as np
import pytest
from kernels import run
from scipy.spatial.transform import Rotation, Slerp

from warpenvs import quat
from warpenvs.compiler import strict

RNG = np.random.default_rng(0)
# With no rotation, half turns, and pitches of a right angle.
A = np.vstack([quat.random(RNG, 40), np.eye(4), quat.from_euler([[0.3, np.pi / 2, 1], [0.3, -np.pi / 2, 1]])])
B = quat.random(RNG, len(A))
V = RNG.normal(size=(len(A), 3))


def rotation(q):
    return Rotation.from_quat(q, scalar_first=True)


def assert_same_rotation(q, want):
    np.testing.assert_allclose(np.linalg.norm(q, axis=-1), 1)
    assert (rotation(q) * want.inv()).magnitude().max() < 1e-7


def test_conversions_are_scipys():
    a = rotation(A)
    np.testing.assert_allclose(quat.to_matrix(A), a.as_matrix(), atol=1e-12)
    np.testing.assert_allclose(quat.to_rotvec(B), rotation(B).as_rotvec(), atol=1e-12)
    np.testing.assert_allclose(quat.to_euler(B), rotation(B).as_euler("xyz"), atol=1e-12)
    np.testing.assert_allclose(quat.yaw(B), rotation(B).as_euler("xyz")[:, 2], atol=1e-12)
    assert_same_rotation(A, Rotation.from_euler("xyz", quat.to_euler(A)))
    assert_same_rotation(quat.from_matrix(a.as_matrix()), a)
    assert_same_rotation(quat.from_rotvec(quat.to_rotvec(A)), a)
    assert_same_rotation(quat.from_euler(V), Rotation.from_euler("xyz", V))
    assert_same_rotation(quat.from_axis_angle([0, 0, 2], V[:, 0]), Rotation.from_rotvec(V[:, :1] * [0, 0, 1]))
    np.testing.assert_array_equal(quat.normalize([[0, 0, 0, 0], [0, 2, 0, 0]]), np.eye(4)[:2])


def test_operations_are_scipys_and_mujocos():
    a, b = rotation(A), rotation(B)
    assert_same_rotation(quat.multiply(A, B), a * b)
    assert_same_rotation(quat.inverse(A), a.inv())
    np.testing.assert_allclose(quat.rotate(A, V), a.apply(V), atol=1e-12)
    np.testing.assert_allclose(quat.rotate_inverse(A[0], V), a[0].apply(V, inverse=True), atol=1e-12)
    np.testing.assert_allclose(quat.angle(A, B), (a * b.inv()).magnitude(), atol=1e-12)
    for first, second in zip(A, B, strict=True):
        want = np.zeros(3)
        mujoco.mju_subQuat(want, first, second)
        np.testing.assert_allclose(quat.difference(first, second), want, atol=1e-12)
        assert_same_rotation(quat.slerp(first, second, [0.2, 1]), Slerp([0, 1], rotation([first, second]))([0.2, 1]))


def test_random_orientations_are_uniform():
    matrices = quat.to_matrix(quat.random(np.random.default_rng(0), 20_000))
    assert abs(matrices.mean(0)).max() < 0.02 and abs((matrices**2).mean(0) - 1 / 3).max() < 0.01


def everything(a, b, v):
    return {
        "product": quat.multiply(quat.normalize(a), quat.inverse(b)),
        "rotated": quat.rotate(np.stack([a, b]), [0, 0, -1]) + quat.rotate_inverse([0, 1, 0, 0], v),
        "made": quat.multiply(quat.from_axis_angle([0, 0, 1], v[0]), quat.from_euler([0.1, v[1], v[2]])),
        "between": quat.slerp(a, quat.from_rotvec(v), 0.3),
        "angles": np.hstack([quat.angle(a, b), quat.yaw(b), quat.to_euler(b), quat.difference(a, b)]),
        "matrix": quat.from_matrix(quat.to_matrix(b)),
    }


def test_a_rule_gets_the_same():
    def traced(*rows):
        return {name: strict.lower(x) for name, x in everything(*map(strict.lift, rows)).items()}

    got = run(traced, *(x.astype(np.float32) for x in (A, B, V)))
    for index, rows in enumerate(zip(A, B, V, strict=True)):
        for name, want in everything(*rows).items():
            np.testing.assert_allclose(got[name][index], want, atol=1e-5, err_msg=name)


def test_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"a quaternion must have a shape that ends in \(4,\), got \(3,\)"):
        quat.rotate(V[0], A[0])
