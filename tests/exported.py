"""Effects for every engine's tests to export, and how their pictures are compared."""

import re

import torch
from outcomes import textures_of

from difffx import (
    OPAQUE,
    Burn,
    Curve,
    Dissolve,
    Effect,
    Key,
    Mesh,
    Param,
    Vec,
    Web,
    discard,
    dot,
    length,
    lerp,
    logical_and,
    logical_not,
    logical_or,
    select,
)
from difffx.scene.stage import CAMERA, POSE
from reference import shapes
from reference.cases import burn_case, dissolve_case, web_case

SIZE = (150, 190)
TIMES = [0.3, 0.55, 0.8, 1.05, 1.3]
WEB_TIMES = [0.2, 1.0, 2.3, 3.6, 4.8]
FLAT_TOLERANCE, MESH_TOLERANCE = 0.001, 0.003


def eight_bit(case):
    return [(texture * 255).round() / 255 for texture in textures_of(case)]


def rising():
    return Curve.from_keys([Key(0, 0, 0.1, 0.1), Key(0.7, 0.33, 0.6, 0.3), Key(1.6, 0.95, 0.2, 0.2)])


def burn(**keywords):
    return Burn(*eight_bit(burn_case(2)), percent=rising(), tiling=(1.3, 0.8), offset=(0.21, -0.1), **keywords)


def dissolve(seed=3, **keywords):
    case = dissolve_case(seed)
    return Dissolve(*eight_bit(case), **case.parameters | {"percent": rising()} | keywords)


def burning_ring():
    """Its far side comes last in the mesh, and must not show through its near side."""
    vertices, faces, uv, normals = (torch.as_tensor(part) for part in shapes.torus())
    near_first = faces[vertices[faces].mean(1)[:, 2].argsort()]
    mesh = Mesh(vertices.float(), near_first.long(), uv.float(), normals.float())
    main, noise = eight_bit(burn_case(2))
    pose = {"scale": (9, 9, 9), "rotation": (-10, 0, 20), "position": (0, 1, 0)}
    return Burn(main[:3], noise, mesh=mesh, percent=rising(), fade=0.0, **pose)


def web(kind=Web, **keywords):
    case = web_case(4)
    return kind(*eight_bit(case), **case.parameters | {"fov": 25} | keywords)


class Sampler(Effect):
    """Every operation of a program, with locals whose names HLSL has taken."""

    state = OPAQUE
    power = Param(1.5, 0, 2)
    centre = Param((0.4, 0.6), 0, 1)

    @staticmethod
    def fragment(pixel, p, soft):
        half = pixel.uv - p.centre
        point = torch.atan2(half.y, half.x) / 7 + 0.5
        c = torch.sin(pixel.main.rgb * p.tiling.x + p.time) * torch.cos(pixel.noise.bgr) * 0.3
        n = soft.less(pixel.noise.rgb, 0.5)
        float3 = logical_or(soft.step(0.3, length(half)), logical_and(n.r, logical_not(n.g)))
        waves = Vec((half.x * 9) % 1, half.x**3 - (-half.y) ** 4, torch.ceil(half.y * 5) / 9 - -half.x)
        ramps = soft.smoothstep(0.2, 0.7, pixel.uv.x) + soft.smoothstep(pixel.uv.y, 1.2, pixel.noise.g)
        tones = torch.tanh(half.x) - (torch.exp(-pixel.uv.y) - torch.log(1 + pixel.uv.x)) / (2 / p.power * p.fov / 30)
        extremes = torch.maximum(half.x, half.y) - half.x.clamp_max(0.1) + torch.sign(half.y) * 0.1
        same = (torch.floor(pixel.uv.x * 3) == torch.floor(pixel.uv.y * 3)).float()
        mixed = select(point, lerp(waves, c, 0.5), pixel.uv.xyx**p.power) + n * 0.1 + dot(half, half).sqrt()
        colour = select(float3, mixed, Vec(ramps, tones, extremes)) * 0.5 + same * 0.1
        return soft.clip(discard(colour, soft.greater(pixel.noise.b, 0.9)), pixel.uv.x - 0.1)


def scene_of(effect):
    return effect.mesh and {name: getattr(effect, name).tolist() for name in (*POSE, *CAMERA)} | {
        "near": 0.3,
        "far": 1e3,
    }


def start_of(notes, times):
    """When an export's notes say that its animation begins."""
    found = re.search(r"from (\S+) s to", " ".join(notes))
    return float(found[1]) if found else times[0]


def share_apart(exact, drawn, background=0.0, levels=3):
    """The share of drawn pixels that are over so many levels of 255 out."""
    covered = (((exact - background).abs().amax(1) > 1 / 255) | ((drawn - background).abs().amax(1) > 1 / 255)).sum()
    assert covered > 5000
    return (((exact - drawn).abs().amax(1) > levels / 255).sum() / covered).item()
