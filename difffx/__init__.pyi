from difffx.effects.burn import Burn as Burn
from difffx.effects.dataset import RandomEffects as RandomEffects
from difffx.effects.dissolve import Dissolve as Dissolve
from difffx.effects.effect import Effect as Effect
from difffx.effects.web import Web as Web
from difffx.engines.importing import load_shader as load_shader
from difffx.engines.unity.clips import load_curve as load_curve
from difffx.engines.unity.load import load_curves as load_curves, load_material as load_material
from difffx.errors import InputError as InputError
from difffx.language.curve import Curve as Curve, Key as Key
from difffx.language.declarations import OPAQUE as OPAQUE, Param as Param, State as State, Texture as Texture
from difffx.language.intrinsics import (
    ddx as ddx,
    ddy as ddy,
    dot as dot,
    fwidth as fwidth,
    length as length,
    lerp as lerp,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    normalize as normalize,
    saturate as saturate,
    select as select,
)
from difffx.language.keys import reduce_keys as reduce_keys
from difffx.language.soft import Soft as Soft
from difffx.language.stages import (
    Kept as Kept,
    Passed as Passed,
    Pixel as Pixel,
    Sampler as Sampler,
    Values as Values,
    Vertex as Vertex,
    discard as discard,
    passing as passing,
)
from difffx.language.vec import Vec as Vec
from difffx.media.clip import Clip as Clip
from difffx.media.clips import load_clip as load_clip
from difffx.media.images import load_image as load_image, save_image as save_image
from difffx.media.meshes import load_mesh as load_mesh
from difffx.result import Result as Result, fit as fit, load_result as load_result
from difffx.scene.camera import Camera as Camera
from difffx.scene.colour import over as over, premultiply as premultiply, unpremultiply as unpremultiply
from difffx.scene.mesh import Mesh as Mesh, plane as plane, quad as quad, sphere as sphere
from difffx.scene.options import Options as Options

from . import functional as functional

__version__: str
