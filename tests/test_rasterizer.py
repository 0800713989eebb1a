"""Seeded properties of visibility, compositing and soft edges."""

from unittest import mock

import pytest
import torch
from scenes import Painted, PaintedFront, assert_soups_agree

import difffx
from difffx import functional
from difffx.errors import MAX_LAYERS
from difffx.render.kernels.visibility import room
from difffx.render.visibility import rasterize

SEEDS = range(6)
BACKENDS = ["portable", "fused"]


class Solid(difffx.Effect):
    state = difffx.State(cull="off")


def sheets(depths, size=4.0):
    """Quads that face the camera, one behind the other."""
    quad = difffx.quad()
    vertices = torch.cat([quad.vertices * size + torch.tensor([0.013, 1.027, z]) for z in depths])
    faces = torch.cat([quad.faces + 4 * index for index in range(len(depths))])
    return difffx.Mesh(vertices, faces, quad.uv.repeat(len(depths), 1), quad.normals.repeat(len(depths), 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sheet_covers_every_pixel_once(seed):
    torch.manual_seed(seed)
    grid = difffx.plane(8)
    # Half-pixel steps put many vertices and edges exactly on pixel centres.
    position = grid.uv * 48 - 4 + torch.randint(-2, 3, grid.uv.shape) / 2
    depth = 2.0 ** torch.randint(0, 4, (len(position), 1))
    pixel, *_ = rasterize(torch.cat([position * depth, depth], 1)[None], grid.faces, 37, 40, 0.3, 1000.0, "off")
    assert pixel.tolist() == list(range(37 * 40))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("kind", "edge_softness"), [(Painted, 0), (PaintedFront, 0), (Painted, 1), (Painted, 3.3)])
def test_the_kernels_draw_a_soup_of_triangles_alike(seed, kind, edge_softness, device):
    assert_soups_agree(kind, seed, "fused", device, edge_softness=edge_softness)


@pytest.mark.parametrize("rows", [1, 40])
def test_tables_that_are_too_small_grow(rows, device):
    def littered(like, *shape, dtype=None):
        made = torch.empty(*shape, dtype=dtype or like.dtype, device=like.device)
        return made.fill_(torch.nan if made.is_floating_point() else torch.iinfo(made.dtype).max - 10**9)

    smallest = dict.fromkeys(("fragments", "pieces", "pairs", "ramps", "entries"), rows)
    with (
        mock.patch.object(room, "_room_so_far", return_value=smallest),
        mock.patch.object(torch.Tensor, "new_empty", littered),
    ):
        assert_soups_agree(Painted, 0, "fused", device, edge_softness=2)
    assert min(smallest.values()) > 50


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_layer_is_dropped(backend, device):
    glass = torch.tensor([1.0, 1.0, 1.0, 0.02], device=device).view(4, 1, 1)
    frame = Solid(glass, mesh=sheets(torch.linspace(0, 1, 70).tolist()))(size=(8, 8), backend=backend)
    assert frame[3, 4, 4].item() == pytest.approx(1 - 0.98**70, abs=1e-5)
    with pytest.raises(difffx.InputError, match="layers on one pixel"):
        Solid(glass, mesh=sheets([0.0] * (MAX_LAYERS + 1)))(size=(4, 4), backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("edge_softness", [0, 1])
def test_flat_degenerate_and_absent_geometry_stays_finite(backend, edge_softness, device):
    torch.manual_seed(0)
    ball = difffx.sphere()
    mesh = difffx.Mesh(
        ball.vertices, torch.cat([ball.faces, torch.tensor([[3, 3, 3], [3, 40, 3]])]), ball.uv, ball.normals
    )
    effect = difffx.Web(torch.rand(3, 8, 8), 0.5 + torch.rand(1, 8, 8) / 2, mesh=mesh).free("main", "camera_position")
    effect.to(device)
    options = {"size": (65, 65), "backend": backend, "edge_softness": edge_softness}
    frames = effect([0.0, 0.25, 0.25 + 1e-7, 0.2501, 9.5, 12.0], **options)
    nothing = effect(1.0, camera_position=(0.0, 0.0, 50.0), **options)
    (frames.sum() + nothing.sum()).backward()
    assert frames.isfinite().all()
    assert not nothing.any()
    assert all(parameter.grad.isfinite().all() for parameter in effect.parameters())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shift", [1, -1, 2**40])
def test_faces_must_index_vertices(backend, shift, device):
    quad = difffx.quad().to(device)
    with pytest.raises(difffx.InputError, match="faces must index"):
        Solid(mesh=difffx.Mesh(quad.vertices, quad.faces + shift, quad.uv, quad.normals))(backend=backend)


def test_vertices_have_gradients():
    torch.manual_seed(0)
    ball, main = difffx.sphere(5, 4).to(dtype=torch.float64), torch.rand(3, 5, 6, dtype=torch.float64)

    def frames(vertices, normals, uv):
        return functional.web(main, main, 2.0, mesh=difffx.Mesh(vertices, ball.faces, uv, normals), size=(12, 12))

    inputs = [(x + 0.01 * torch.randn_like(x)).requires_grad_() for x in (ball.vertices, ball.normals, ball.uv)]
    assert torch.autograd.gradcheck(frames, inputs, eps=1e-7, fast_mode=True)


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("edge_softness", [1.0, 2.0])
def test_edge_gradients_match_supersampled_differences(seed, edge_softness):
    """A plain white sphere has no other gradient."""
    torch.manual_seed(seed)
    jitter = (torch.tensor([0.1, 0.2, 0.0]) + torch.rand(3) * torch.tensor([0.3, 0.5, 3.0])).requires_grad_()
    weights = torch.nn.functional.interpolate(torch.randn(1, 4, 5, 5), (96, 96), mode="bicubic")

    def loss(jitter, **options):
        return (functional.web(None, None, [2.0, 3.0], *jitter, size=(96, 96), softness=0, **options) * weights).sum()

    (gradient,) = torch.autograd.grad(loss(jitter, edge_softness=edge_softness), jitter)
    with torch.no_grad():
        steps = torch.diag(torch.tensor([0.004, 0.03, 0.06]))
        changes = torch.stack([loss(jitter + s, supersample=12) - loss(jitter - s, supersample=12) for s in steps])
    assert (2 * steps @ gradient - changes).norm() < 0.1 * changes.norm()


def test_edges_are_felt_over_the_same_mesh():
    mesh = sheets([0.0, 3.0])
    mesh.vertices[4:, :2] *= 9
    mesh.uv[:4], mesh.uv[4:] = 0.25, 0.75
    shift = torch.zeros((), requires_grad=True)
    moved = mesh.vertices + shift * torch.tensor([1.0, 0, 0]) * torch.tensor([0, 1, 0, 1, 0, 0, 0, 0])[:, None]
    mesh = difffx.Mesh(moved, mesh.faces, mesh.uv, mesh.normals)
    frame = functional.render(Solid, torch.tensor([[[1.0, 0.0]]]), None, mesh=mesh, size=(64, 64), edge_softness=1)
    pixels_per_unit = 32 / (10 * torch.tan(torch.tensor(torch.pi / 6)))
    assert torch.autograd.grad(frame[0].sum(), shift)[0].item() == pytest.approx(
        4 * pixels_per_unit.item() ** 2, rel=0.05
    )
    assert frame[3].min() > 1 - 1e-6


def test_no_background_bleeds_through_an_opaque_layer_behind_a_hole():
    torch.manual_seed(0)
    ball, wall = difffx.sphere(), sheets([8.0], size=60)
    parts = ((ball.vertices * 6, wall.vertices), (ball.faces, wall.faces + len(ball.uv)))
    uv = torch.cat([ball.uv * torch.tensor([0.4, 1.0]), torch.full((4, 2), 0.75)])
    mesh = difffx.Mesh(*map(torch.cat, parts), uv, torch.zeros(len(uv), 3))
    noise = torch.cat([torch.rand(1, 16, 8), torch.ones(1, 16, 8)], 2)
    frame = functional.web(torch.rand(3, 9, 9), noise, 0.0, mesh=mesh, size=(64, 64), softness=0, edge_softness=2)
    assert frame[3].min() > 1 - 1e-6


def test_a_uv_seam_is_no_silhouette():
    torch.manual_seed(0)
    ball = Solid(torch.rand(3, 9, 9), mesh=difffx.sphere(), scale=(9.0, 9.0, 9.0), rotation=(0.0, -80.0, 10.0))
    hard, soft = (ball(size=(64, 64), edge_softness=width) for width in (0, 2))
    interior = -torch.nn.functional.max_pool2d(-hard[3:], 5, 1, 2)[0] == 1
    assert torch.equal(hard[:, interior], soft[:, interior])
    assert not torch.equal(hard, soft)


def test_soft_edges_recover_the_jitter_of_a_white_sphere():
    times, truth = torch.linspace(1.5, 3, 4), {"k1": 0.25, "k2": 0.5, "b1": 0.7}
    target = difffx.Web(**truth)(times, size=(64, 64), softness=0, supersample=8).detach()
    effect = difffx.Web(k1=0.21, k2=0.35, b1=1.0, mesh=difffx.sphere())
    optimizer = torch.optim.Adam(effect.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 80)
    for _ in range(80):
        optimizer.zero_grad()
        effect.mse(times, target, softness=0, edge_softness=1).backward()
        optimizer.step()
        schedule.step()
    assert {name: getattr(effect, name).item() for name in truth} == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("width", [1.0, 3.0])
def test_soft_edges_stay_in_range(backend, width):
    torch.manual_seed(0)
    effect = difffx.Web(torch.rand(3, 9, 9), 0.5 + torch.rand(1, 16, 16) / 2, k1=0.9, k2=0.9, size=(48, 48))
    frames = effect(torch.linspace(0.2, 4, 12), edge_softness=width, backend=backend)
    for values in frames, difffx.over(frames, (1.0, 1.0, 1.0)):
        assert values.min() >= 0 and values.max() <= 1 + 1e-6


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("turn", [0.0, 25.0, 90.0])
@pytest.mark.parametrize("alpha", [1.0, 0.6])
def test_surfaces_that_cut_through_each_other_have_an_edge_gradient(backend, turn, alpha):
    """Both fill the frame, so nothing else has one."""
    texture = torch.tensor([[1.0, 0], [0, 1], [0, 0], [alpha, alpha]])[:, None]

    def redness(shift, **options):
        mesh = sheets([0.0, 0.0], size=16)
        mesh.uv[:4], mesh.uv[4:] = 0.25, 0.75
        tilt = torch.cat([0.3 * mesh.vertices[:4, 0] + shift, torch.zeros(4)])[:, None] * torch.tensor([0.0, 0, 1])
        mesh = difffx.Mesh(mesh.vertices + tilt, mesh.faces, mesh.uv, mesh.normals)
        stage = {"mesh": mesh, "rotation": (0, 0, turn), "fov": 30, "size": (32, 32), "backend": backend}
        # Linear in the frame, since the square of a ramp depends on where it stands within a pixel.
        goal = (lambda drawn, wanted: drawn - wanted, 0, torch.zeros(4, 32, 32))
        return functional.loss(Solid, texture, None, *goal, weight=ramp, **stage, **options)

    ramp, shift = torch.linspace(0.5, 1.5, 32).expand(1, 32, 32), torch.tensor(0.07, requires_grad=True)
    texture = texture * torch.tensor([1.0, 0.2, 1, 1])[:, None, None]
    (gradient,) = torch.autograd.grad(redness(shift, edge_softness=2), shift)
    expected = (redness(0.17, supersample=8) - redness(-0.03, supersample=8)) / 0.2
    assert gradient.item() == pytest.approx(expected.item(), rel=0.03) and abs(expected) > 0.01


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [difffx.Web, difffx.Burn])
def test_a_hundred_discarded_layers_are_as_discarded_as_one(backend, kind):
    values = {"percent": 0.7} if kind is difffx.Burn else {"lift": 0.0}
    one, hundred = (
        kind(noise=torch.full((1, 1, 1), 0.67), mesh=sheets(depths), **values)(size=(8, 8), backend=backend)[3, 4, 4]
        for depths in ([0.0], torch.linspace(0, 1, 100).tolist())
    )
    assert 0 < one <= hundred <= torch.sigmoid(torch.tensor(-3.0)) + 1e-5


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_loss_under_soft_edges_is_that_of_the_frames(backend):
    torch.manual_seed(0)
    effect = difffx.Web(torch.rand(3, 9, 9), 0.5 + torch.rand(1, 16, 16) / 2, edge_softness=1.5, backend=backend)
    target, behind = torch.rand(2, 3, 40, 40), torch.rand(3, 40, 40)
    losses = (
        effect.mse([1, 3], target, behind),
        (effect([1, 3], size=(40, 40), background=behind) - target).square().mean(),
    )
    torch.testing.assert_close(
        *((loss, *torch.autograd.grad(loss, effect.k2)) for loss in losses), rtol=1e-3, atol=1e-6
    )
