"""The C# component of a sprite or an image: it finds the sprite in its atlas, and plays an image's curves."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from difffx.engines.controls import Control
from difffx.engines.shipment import Shipment
from difffx.engines.unity.templating import write_asset
from difffx.language.stages import Source


def component_file(shipment: Shipment) -> str:
    """It has the name of its class, as Unity wants, and no two exports share one."""
    name = shipment.name
    if not re.fullmatch("[A-Za-z][A-Za-z0-9]*", name):
        name = "_".join(["Effect", *re.findall("[A-Za-z0-9]+", name), f"{zlib.crc32(name.encode()):08x}"])
    return f"{name}{'Image' if shipment.target == 'ui' else 'Sprite'}.cs"


def write_component(
    folder: Path, shipment: Shipment, names: Mapping[Source, str], controls: Mapping[Source, Control]
) -> str:
    """Return what to put the material on."""
    file, fields = component_file(shipment), {}
    for source, name in names.items():
        if source in shipment.curves:
            fields[name] = controls[source]
        elif shipment.slides(source):
            _, tiling, offset = shipment.scene.material.textures[source.name]
            fields[f"{name}_ST"] = Control(name, "vector", tiling.tolist() + offset.tolist())
    write_asset(folder / file, is_image=shipment.target == "ui", fields=fields)
    if shipment.target == "ui":
        return f"an Image or a RawImage, beside the component {file}, through which its curves are played"
    return f"a SpriteRenderer. If its sprite is in an atlas or a sheet, add the component {file}"
