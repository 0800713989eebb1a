"""Effects and textures that use the whole shader model."""

import dataclasses

import torch

import difffx
from difffx import Param, Texture, Vec, ddx, ddy, select
from difffx.effects.procedural import random_noise


def clouds(seed, side=32):
    return (random_noise((side, side), torch.Generator().manual_seed(seed))[:3] * 255).round() / 255


def fire_textures():
    heat = torch.linspace(0, 1, 16)
    ramp = torch.stack([(3 * heat + 0.3).clamp(0, 1), (2 * heat - 0.4).clamp(0, 1), (3 * heat - 2).clamp(0, 1)])
    return {"noise": clouds(1, 64), "flow": clouds(2), "ramp": (ramp[:, None] * 255).round() / 255}


def coloured_sphere():
    ball = difffx.sphere()
    return dataclasses.replace(ball, colours=torch.cat([0.5 + 0.5 * ball.normals, 0.4 + 0.5 * ball.uv[:, 1:]], 1))


class KitchenSink(difffx.Effect):
    state = difffx.State(blend=False, cull="off")
    heights = Texture(wrap="mirror")
    cells = Texture(filter="point", wrap="clamp")
    tint = Param((0.9, 0.5, 0.7), 0, 1)
    swell = Param(0.08, 0, 0.2)

    @staticmethod
    def images():
        return {"heights": clouds(3, 8), "cells": clouds(4, 6), "main": clouds(5)}

    @staticmethod
    def vertex(vertex, p):
        lifted = p.heights.sample(vertex.position.xy * 3 + 0.1 * p.time).rg
        position = vertex.position + p.swell * lifted.x * vertex.normal
        return difffx.passing(position, lifted=lifted, uv=vertex.uv.yx, normal=vertex.normal + Vec(lifted, 0.0))

    @staticmethod
    def fragment(pixel, p, soft):
        slopes = Vec(ddx(pixel.screen.x), ddy(pixel.screen.y), difffx.fwidth(pixel.screen.x - pixel.screen.y)) * 20
        coarse = p.main.sample(pixel.screen * 1.5 + pixel.lifted * 0.2).rgb
        lit = pixel.normal * 0.1 + pixel.view * 0.1 + pixel.position * 0.02 + slopes
        rgb = 0.3 * pixel.colour.rgb * p.tint + 0.2 * pixel.cells.rgb + 0.2 * coarse + 0.2 + lit * 0.5
        hole = soft.less(pixel.lifted.y, 0.3)
        return difffx.discard(Vec(rgb * select(pixel.facing, 1.0, 0.5), pixel.colour.a), hole)
