import base64
import json
import struct

import numpy as np
import pytest
import torch

from difffx.errors import InputError
from difffx.media.meshes import load_mesh, part, save_mesh
from difffx.scene.mesh import Mesh
from reference import saving, shapes

SQUARE = """\
v 1 0 0
v 2 0 0
v 2 1 0
v 1 1 0
vt 0 0
vt 1 0
vt 1 1
vt 0 1
vn 0.6 0 0.8
f 1/1/1 2/2/1 3/3/1
f 1/1/1 3/3/1 4/4/1
"""
HEAD = SQUARE[: SQUARE.index("f ")]


def triangles(mesh):
    """Position, uv and normal at each corner, in an order that ignores numbering but not winding."""
    corners = np.concatenate([np.asarray(x) for x in (mesh.vertices, mesh.uv, mesh.normals)], 1)[np.asarray(mesh.faces)]
    rotations = [[np.roll(face, shift, 0).ravel() for shift in range(3)] for face in corners]

    def key(values):
        return (values.astype(float) + 1.234e-4).round(3).tolist()

    return np.array(sorted((min(options, key=key) for options in rotations), key=key))


def assert_same(first, second):
    np.testing.assert_allclose(triangles(first), triangles(second), atol=1e-6)


def load_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "網 a.OBJ").write_bytes(text.encode(encoding))
    return load_mesh(tmp_path / "網 a.OBJ")


def gltf(nodes=({"mesh": 0},), attributes=("POSITION", "NORMAL", "TEXCOORD_0"), primitives=1, uv_type=np.float32):
    """SQUARE, with no material."""
    uv = np.array([[0, 1], [1, 1], [1, 0], [0, 0]]) * (1 if uv_type == np.float32 else 65535)
    arrays = [
        np.float32([[1, 0, 0], [2, 0, 0], [2, 1, 0], [1, 1, 0]]),
        np.float32([[0.6, 0, 0.8]] * 4),
        uv.astype(uv_type),
        *np.uint32([0, 1, 2, 0, 2, 3]).reshape(primitives, -1, 1),
    ]
    starts = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    kinds, shapes = {"float32": 5126, "uint32": 5125, "uint16": 5123}, {1: "SCALAR", 2: "VEC2", 3: "VEC3"}
    used = {name: ["POSITION", "NORMAL", "TEXCOORD_0"].index(name) for name in attributes}
    tree = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": list(nodes),
        "meshes": [{"primitives": [{"attributes": used, "indices": 3 + i} for i in range(primitives)]}],
        "accessors": [
            {"bufferView": i, "componentType": kinds[a.dtype.name], "count": len(a), "type": shapes[a.shape[1]]}
            for i, a in enumerate(arrays)
        ],
        "bufferViews": [{"buffer": 0, "byteOffset": s, "byteLength": a.nbytes} for s, a in zip(starts, arrays)],
        "buffers": [{"byteLength": starts[-1]}],
    }
    return tree, b"".join(array.tobytes() for array in arrays)


def write_glb(path, tree, data):
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(data), b"BIN") + data
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return path


def write_gltf(path, tree, uri):
    tree["buffers"][0]["uri"] = uri
    path.write_text(json.dumps(tree))
    return path


def test_x_is_negated_and_the_winding_reversed(tmp_path):
    vertices, uv = [[-1, 0, 0], [-2, 0, 0], [-2, 1, 0], [-1, 1, 0]], [[0, 0], [1, 0], [1, 1], [0, 1]]
    mesh = load_text(tmp_path, SQUARE)
    assert_same(mesh, shapes.Mesh(vertices, [[2, 1, 0], [3, 2, 0]], uv, [[-0.6, 0, 0.8]] * 4))
    assert mesh.vertices.dtype == mesh.uv.dtype == mesh.normals.dtype == torch.float32


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SQUARE.replace("\n", "\r\n"),
        SQUARE.replace("\n", "\r"),
        SQUARE.replace(" ", "\t").replace("\n", " # note\n  "),
        SQUARE.replace("2/2/1 ", "2/2/1\\\n").rstrip(),
        "mtllib gone.mtl\no a\n" + SQUARE.replace("f 1/1/1 3", "usemtl b\ng c\ns 1\nf 1/1/1 3"),
        SQUARE.replace("vn 0.6 0 0.8", "vn 3 0 4"),
        HEAD + "f 1/1/1 2/2/1 3/3/1 4/4/1\n",
        HEAD + "f -4/-4/-1 -3/-3/-1 -2/-2/-1 -1/-1/-1\nv 9 9 9\nvt 0.5 0.5\nvn 0 1 0\n",
    ],
)
def test_other_spellings_of_an_obj(tmp_path, text):
    assert_same(load_text(tmp_path, text), load_text(tmp_path, SQUARE))


def test_a_name_in_another_encoding(tmp_path):
    assert_same(load_text(tmp_path, "o Würfel\n" + SQUARE, "cp1252"), load_text(tmp_path, SQUARE))


@pytest.mark.parametrize("shape", [shapes.sphere(8, 6), shapes.torus(6, 4)])
def test_seams_survive_loading_and_saving(tmp_path, shape):
    saving.save_obj(tmp_path / "a.obj", shape)
    assert_same(load_mesh(tmp_path / "a.obj"), shape)
    save_mesh(tmp_path / "b.obj", Mesh(*map(torch.from_numpy, shape)))
    assert_same(load_mesh(tmp_path / "b.obj"), shape)


def test_missing_normals_are_smooth_across_seams(tmp_path):
    saving.save_obj(tmp_path / "a.obj", shapes.sphere())
    lines = [line for line in (tmp_path / "a.obj").read_text().splitlines() if not line.startswith("vn")]
    text = "\n".join(" ".join(word.rsplit("/", 1)[0] for word in line.split()) for line in lines)
    mesh = load_text(tmp_path, text)
    torch.testing.assert_close(mesh.normals, 2 * mesh.vertices, atol=0.01, rtol=0)


def test_the_shared_sphere_is_the_references(shared):
    assert_same(load_mesh(shared / "clips/web/mesh.obj"), shapes.sphere())


@pytest.mark.parametrize("options", [{}, {"primitives": 2}, {"uv_type": np.uint16}])
def test_gltf_in_each_container_is_the_same_as_obj(tmp_path, options):
    tree, data = gltf(**options)
    (tmp_path / "my data.bin").write_bytes(data)
    for path in (
        write_glb(tmp_path / "a.glb", tree, data),
        write_gltf(tmp_path / "a.gltf", tree, "my%20data.bin"),
        write_gltf(
            tmp_path / "b.gltf", tree, "data:application/octet-stream;base64," + base64.b64encode(data).decode()
        ),
    ):
        assert_same(load_mesh(path), load_text(tmp_path, SQUARE))


def test_node_transforms_and_instances(tmp_path):
    nodes = [{"translation": [0, 5, 0], "children": [1, 2]}, {"mesh": 0}, {"mesh": 0, "scale": [-2, 1, 1]}]
    mesh = load_mesh(write_glb(tmp_path / "a.glb", *gltf(nodes)))
    assert sorted(set(mesh.vertices[:, 0].tolist())) == [-2, -1, 2, 4]
    assert sorted(set(mesh.vertices[:, 1].tolist())) == [5, 6]
    stretched = mesh.normals[mesh.vertices[:, 0] > 0]
    torch.testing.assert_close(stretched, (torch.tensor([0.3, 0, 0.8]) / 0.73**0.5).expand(4, 3))
    a, b, c = mesh.vertices[mesh.faces].unbind(1)
    assert (torch.linalg.cross(b - a, c - a)[:, 2] > 0).tolist() == [True] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no triangles"),
        (HEAD, "no triangles"),
        (HEAD + "f 1 2 3\n", "no uv"),
        (HEAD + "f 1//1 2//1 3//1\n", "no uv"),
        (SQUARE + "f 1 2 3\n", "no uv"),
        (SQUARE + "f 1/1/1 2/2/1 9/3/1\n", "malformed"),
        (SQUARE + "f 0/1/1 2/2/1 3/3/1\n", "index of 0"),
        (SQUARE + "f 1/1/1 2/", "too few"),
        (SQUARE.replace("v 2 0 0", "v 2,5 0 0"), "malformed"),
        (SQUARE.replace("v 2 0 0", "v nan 0 0"), "not finite"),
    ],
)
def test_bad_obj(tmp_path, text, message):
    with pytest.raises(InputError, match=f"a.OBJ.*{message}"):
        load_text(tmp_path, text)


def test_bad_gltf(tmp_path):
    tree, data = gltf()
    (tmp_path / "outside.bin").write_bytes(data)
    (tmp_path / "inner").mkdir()
    (tmp_path / "short.glb").write_bytes(write_glb(tmp_path / "a.glb", tree, data).read_bytes()[:-20])
    compressed = tree | {"extensionsRequired": ["KHR_draco_mesh_compression"]}
    for path, message in [
        (tmp_path / "short.glb", "cut short"),
        (tmp_path / "gone.glb", "No such file"),
        (tmp_path / "a.blend", "must end in"),
        (write_glb(tmp_path / "bare.glb", *gltf(attributes=["POSITION"])), "no uv"),
        (write_glb(tmp_path / "draco.glb", compressed, data), "without compression"),
        (write_gltf(tmp_path / "lost.gltf", tree, "lost.bin"), "lost.bin is not a file"),
        (write_gltf(tmp_path / "url.gltf", tree, (tmp_path / "outside.bin").as_uri()), "not a file"),
        (write_gltf(tmp_path / "inner/up.gltf", tree, "../outside.bin"), "outside.bin"),
    ]:
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            load_mesh(path)


def test_too_many_triangles(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "MAX_TRIANGLES", 1)
    with pytest.raises(InputError, match="2 triangles are more than the limit"):
        load_text(tmp_path, HEAD + "f 1/1/1 2/2/1 3/3/1 4/4/1\n")
    with pytest.raises(InputError, match="2 triangles are more than the limit"):
        load_mesh(write_glb(tmp_path / "a.glb", *gltf()))


@pytest.mark.parametrize("first", range(6))
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 0, 1), (0, 2, 1)])
def test_a_concave_polygon_is_filled_from_any_corner(tmp_path, first, axes):
    corners = np.roll([(0, 0, 0), (2, 0, 0), (2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0)], first, 0)
    text = "".join(f"v {' '.join(map(str, corner[list(axes)]))}\nvt {corner[0]} {corner[1]}\n" for corner in corners)
    mesh = load_text(tmp_path, text + "f " + " ".join(f"{n}/{n}" for n in range(1, 7)))
    a, b, c = mesh.uv[mesh.faces].unbind(1)
    areas = torch.linalg.det(torch.stack([c - a, b - a], 1)) / 2
    assert (areas >= 0).all() and areas.sum() == pytest.approx(3)


def write_fbx(path, centimetres=100, z_up=False, lifted=0):
    """SQUARE, as one polygon."""
    axes = {"UpAxis": 2, "FrontAxis": 1, "FrontAxisSign": -1} if z_up else {"UpAxis": 1, "FrontAxis": 2}
    axes = {"UpAxisSign": 1, "FrontAxisSign": 1, "CoordAxis": 0, "CoordAxisSign": 1} | axes
    settings = "".join(f'P: "{name}", "int", "Integer", "",{value}\n' for name, value in axes.items())
    corners = np.array([(1, 0, 0), (2, 0, 0), (2, 1, 0), (1, 1, 0), (0.6, 0, 0.8)]) * 100 / centimetres
    corners = corners[:, [0, 2, 1]] * (1, -1, 1) if z_up else corners
    layers = {"Normal": ("AllSame", "Normals", corners[4]), "UV": ("ByPolygonVertex", "UV", [0, 0, 1, 0, 1, 1, 0, 1])}

    def array(name, values):
        return f"{name}: *{np.size(values)} {{\na: {','.join(map(str, np.ravel(values)))}\n}}\n"

    elements = "".join(
        f'LayerElement{kind}: 0 {{\nMappingInformationType: "ByPolygonVertex"\nReferenceInformationType: "Direct"\n'
        f"{array(name, np.tile(values, 4) if mapping == 'AllSame' else values)}}}\n"
        for kind, (mapping, name, values) in layers.items()
    )
    used = "".join(f'LayerElement: {{\nType: "LayerElement{kind}"\nTypedIndex: 0\n}}\n' for kind in layers)
    path.write_text(
        "FBXHeaderExtension: {\nFBXVersion: 7400\n}\n"
        f"GlobalSettings: {{\nProperties70: {{\n{settings}"
        f'P: "UnitScaleFactor", "double", "Number", "",{centimetres}\n}}\n}}\n'
        f'Objects: {{\nGeometry: 1, "Geometry::a", "Mesh" {{\n{array("Vertices", corners[:4])}'
        f"{array('PolygonVertexIndex', [0, 1, 2, -4])}{elements}Layer: 0 {{\n{used}}}\n}}\n"
        'Model: 2, "Model::a", "Mesh" {\nProperties70: {\n'
        f'P: "Lcl Translation", "Lcl Translation", "", "A",0,{lifted},0\n}}\n}}\n}}\n'
        'Connections: {\nC: "OO",2,0\nC: "OO",1,2\n}\n'
    )
    return path


@pytest.mark.parametrize("options", [{}, {"centimetres": 1}, {"z_up": True}])
def test_fbx_in_any_unit_and_axes_is_the_same_as_obj(tmp_path, options):
    assert_same(load_mesh(write_fbx(tmp_path / "網.FBX", **options)), load_text(tmp_path, SQUARE))


def test_an_fbx_nodes_place_and_a_file_cut_short(tmp_path):
    path = write_fbx(tmp_path / "a.fbx", centimetres=1, lifted=500)
    assert load_mesh(path).vertices[:, 1].unique().tolist() == pytest.approx([5, 6])
    path.write_text(path.read_text()[:400])
    with pytest.raises(InputError, match=r"a\.fbx: it is cut short"):
        load_mesh(path)


def test_a_binary_fbx_from_a_game(shared):
    mesh = load_mesh(shared / "recordings/cocos-fox/mesh.fbx")
    a, b, c = mesh.vertices[mesh.faces].unbind(1)
    outwards = (torch.linalg.cross(b - a, c - a) * mesh.normals[mesh.faces].sum(1)).sum(1) > 0
    assert len(mesh.faces) == 3450 and outwards.float().mean() > 0.99
    assert mesh.vertices[:, 1].aminmax() == pytest.approx((0, 16.908), abs=1e-3), "it stands on the ground"


def test_vertex_colours_stay_with_their_vertices(tmp_path):
    lines = [
        f"{line} {(float(line.split()[1]) - 1)} {line.split()[2]} 1" if line[:2] == "v " else line
        for line in SQUARE.splitlines()
    ]
    tree, data = gltf()
    painted = np.uint16([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) * 65535
    tree["meshes"][0]["primitives"][0]["attributes"]["COLOR_0"] = len(tree["accessors"])
    tree["accessors"].append({"bufferView": 4, "componentType": 5123, "count": 4, "type": "VEC3", "normalized": True})
    tree["bufferViews"].append({"buffer": 0, "byteOffset": len(data), "byteLength": painted.nbytes})
    tree["buffers"][0]["byteLength"] += painted.nbytes
    glb = write_glb(tmp_path / "painted.glb", tree, data + painted.tobytes())
    for mesh in load_text(tmp_path, "\n".join(lines)), load_mesh(glb):
        torch.testing.assert_close(mesh.colours, torch.cat([mesh.uv, torch.ones(4, 2)], 1))
    assert load_text(tmp_path, SQUARE).colours is None
