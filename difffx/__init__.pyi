from difffx.core.curve import Curve as Curve, Key as Key
from difffx.core.keys import reduce_keys as reduce_keys
from difffx.core.relaxed import (
    Kept as Kept,
    Soft as Soft,
    discard as discard,
    lerp as lerp,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    saturate as saturate,
    select as select,
)
from difffx.core.vec import Vec as Vec, dot as dot, length as length
from difffx.effects.burn import Burn as Burn
from difffx.effects.dataset import RandomEffects as RandomEffects
from difffx.effects.dissolve import Dissolve as Dissolve
from difffx.effects.effect import Effect as Effect
from difffx.effects.parameters import OPAQUE as OPAQUE, Param as Param, State as State
from difffx.effects.web import Web as Web
from difffx.errors import InputError as InputError
from difffx.files.clips import load_clip as load_clip
from difffx.files.images import load_image as load_image, save_image as save_image
from difffx.files.meshes import load_mesh as load_mesh
from difffx.fitting.clip import Clip as Clip
from difffx.render.camera import Camera as Camera
from difffx.render.colour import over as over, premultiply as premultiply, unpremultiply as unpremultiply
from difffx.render.mesh import Mesh as Mesh, plane as plane, quad as quad, sphere as sphere
from difffx.render.scene import Options as Options
from difffx.render.shading import Pixel as Pixel, Values as Values, Vertex as Vertex
from difffx.result import Result as Result, fit as fit, load_result as load_result
from difffx.unity.clips import load_curve as load_curve
from difffx.unity.load import load_curves as load_curves, load_material as load_material

from . import functional as functional

__version__: str
