"""`package://` and `file://` paths, in the layouts that ROS makes."""

import struct
import zlib

import numpy as np
import pytest
from gymnasium import spaces

from warpenvs import Task
from warpenvs.cli import main
from warpenvs.physics.importer.reading import read_model_file
from warpenvs.task.building import build

ADDRESS = "package://arm/meshes/link.obj"
VOLUME = 0.1**3 / 6


@pytest.fixture(autouse=True)
def without_ros(monkeypatch):
    for name in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"):
        monkeypatch.delenv(name, raising=False)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def mesh(path, side=0.1):
    return write(path, f"v 0 0 0\nv {side} 0 0\nv 0 {side} 0\nv 0 0 {side}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")


def png_of_one_pixel(*colour):
    chunks = [
        b"IHDR" + struct.pack(">2I5B", 1, 1, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes([0, *colour])),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(x)}sI", len(x) - 4, x, zlib.crc32(x)) for x in chunks)


def manifest(folder, name):
    write(folder / "package.xml", f'<package format="3"><name> {name} </name></package>')


def urdf(path, address=ADDRESS, compiler=""):
    """Its visual is of a package that is nowhere, which must not matter, since MuJoCo discards it."""
    return write(
        path,
        f"""<robot name="arm"><mujoco><compiler {compiler}/></mujoco><link name="base"/>
        <link name="link"><visual><geometry><mesh filename="package://looks/link.dae"/></geometry></visual>
          <collision><geometry><mesh filename="{address}"/></geometry></collision></link>
        <joint name="j" type="continuous"><parent link="base"/><child link="link"/></joint></robot>""",
    )


def assert_has_the_mesh(model):
    np.testing.assert_allclose(model.body_mass[-1], 1000 * VOLUME, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "package", "manifests"),
    [
        ("arm/urdf/a.urdf", "arm", {}),
        ("arm/urdf/a.urdf.out", "arm", {}),
        ("arm-main/robots/left/a.urdf", "arm-main", {"arm-main": "arm"}),
        ("cell/urdf/a.urdf", "arm", {}),
        ("cell/urdf/a.urdf", "arm-2.0", {"cell": "cell", "arm-2.0": "arm"}),
        ("ws/src/ours/cell/a.urdf", "ws/src/vendor/robots/description", {"ws/src/vendor/robots/description": "arm"}),
        ("ws/install/cell/share/cell/a.urdf", "ws/install/arm/share/arm", {}),
        ("ws/install/share/cell/a.urdf", "ws/install/share/arm", {}),
        ("ws/src/cell/a.urdf", "ws/install/arm/share/arm", {}),
    ],
)
def test_a_package_is_found_from_the_model(tmp_path, monkeypatch, model, package, manifests):
    mesh(tmp_path / package / "meshes/link.obj")
    for folder, name in manifests.items():
        manifest(tmp_path / folder, name)
    path = urdf(tmp_path / model)
    monkeypatch.chdir(path.parent)
    assert_has_the_mesh(read_model_file(path.name))
    assert_has_the_mesh(read_model_file(path, lambda spec: None))


@pytest.mark.parametrize(("variable", "folder"), [("ROS_PACKAGE_PATH", "opt"), ("AMENT_PREFIX_PATH", "opt/ros")])
def test_a_package_is_found_from_the_environment(tmp_path, monkeypatch, variable, folder):
    mesh(tmp_path / "opt/ros/share/arm/meshes/link.obj")
    manifest(tmp_path / "opt/ros/share/arm", "arm")
    write(tmp_path / "opt/broken/package.xml", "<package")
    monkeypatch.setenv(variable, f"{tmp_path / 'nothing'}::{tmp_path / folder}")
    assert_has_the_mesh(read_model_file(urdf(tmp_path / "home/a.urdf")))


@pytest.mark.parametrize(("given", "package"), [("far", "far/arm"), ("far/arm", "far/arm"), ("copy", "copy")])
def test_a_given_folder_is_or_holds_the_package(tmp_path, given, package):
    mesh(tmp_path / package / "meshes/link.obj")
    path = urdf(tmp_path / "home/a.urdf")

    class Arm(Task):
        xml_file = str(path)
        package_dir = str(tmp_path / given)

        def action_space(self):
            return spaces.Discrete(2)

        def apply_action(self, sim, action, rng):
            pass

        def reward(self, sim, action):
            return 0.0

        def observe(self, sim):
            return sim.qpos

    assert_has_the_mesh(build(Arm, "Arm", {}, ()).rules.model)
    del Arm.package_dir
    assert_has_the_mesh(build(Arm, "Arm", {"package_dir": tmp_path / given}, ()).rules.model)
    assert main(["check", str(path), "--features"]) == 2
    assert main(["check", str(path), "--features", "--package-dir", str(tmp_path / given)]) == 0


def test_a_given_folder_comes_first(tmp_path):
    mesh(tmp_path / "arm/meshes/link.obj", side=0.3)
    mesh(tmp_path / "far/arm/meshes/link.obj")
    assert_has_the_mesh(read_model_file(urdf(tmp_path / "arm/a.urdf"), package_dir=tmp_path / "far"))


def test_a_file_address(tmp_path):
    assert_has_the_mesh(read_model_file(urdf(tmp_path / "a.urdf", mesh(tmp_path / "my meshes/link.obj").as_uri())))


def test_strippath_needs_no_package(tmp_path):
    mesh(tmp_path / "home/flat/link.obj")
    path = urdf(tmp_path / "home/a.urdf", compiler='strippath="true" meshdir="flat"')
    assert_has_the_mesh(read_model_file(path))
    assert_has_the_mesh(read_model_file(path, lambda spec: None))


def test_an_mjcf_file_may_name_packages_too(tmp_path):
    mesh(tmp_path / "arm/meshes/link.obj")
    (tmp_path / "arm/skin.png").write_bytes(png_of_one_pixel(1, 2, 3))
    assets = f'<mesh file="{ADDRESS}"/><texture type="2d" file="package://arm/skin.png"/>'
    body = '<body><joint/><geom type="mesh" mesh="link"/></body>'
    write(tmp_path / "arm/part.xml", f"<mujoco><asset>{assets}</asset><worldbody>{body}</worldbody></mujoco>")
    model = read_model_file(write(tmp_path / "arm/scene.xml", '<mujoco><include file="part.xml"/></mujoco>'))
    assert_has_the_mesh(model)
    assert model.tex_data.tolist() == [1, 2, 3]


def test_what_is_missing_is_named_with_the_way_out(tmp_path):
    path = urdf(tmp_path / "home/a.urdf")
    with pytest.raises(ValueError, match=r"no package 'arm' in .*home up, ROS_PACKAGE_PATH \(not set\).*package_dir"):
        read_model_file(path)
    (tmp_path / "arm").mkdir()
    with pytest.raises(ValueError, match=r"the package 'arm' in .*arm has no file 'meshes/link\.obj'"):
        read_model_file(path)
    with pytest.raises(NotADirectoryError, match="package_dir must be a folder"):
        read_model_file(path, package_dir=path)
    with pytest.raises(ValueError, match="not of the form package://NAME/PATH"):
        read_model_file(urdf(path, "package://link.obj"))
