"""The float curves of a Unity animation clip."""

from typing import Any

from difffx.engines.unity.documents import File, finite, reading
from difffx.errors import InputError
from difffx.language.curve import Curve, Key

# By the path of their object and their attribute.
Tracks = dict[tuple[str, str], dict[str, Any]]


def load_curve(path: File, attribute: str | None = None) -> Curve:
    """The only float curve of an .anim file, or the one for `attribute`: "_Percent", or "child/path:m_Radius"."""
    with reading(path, "AnimationClip") as clip:
        tracks = tracks_of(clip)
        chosen = tracks if attribute is None and len(tracks) == 1 else matching(tracks, attribute)
        if not chosen:
            problem = "name the attribute to read" if attribute is None else f"there is no curve for {attribute!r}"
            raise InputError(f"it animates {listed(tracks)}; {problem}")
        return Curve.from_keys(keys_of(chosen))


def tracks_of(clip: dict[str, Any]) -> Tracks:
    clip["m_AnimationClipSettings"]  # it follows the curves, so a file that was cut short among them lacks it
    return {(t["path"], t["attribute"].removeprefix("material.")): t["curve"] for t in clip["m_FloatCurves"]}


def matching(tracks: Tracks, name: str | None) -> Tracks:
    """The tracks that go by this name, which all hold the same curve."""
    matches = {
        (path, attribute): curve
        for (path, attribute), curve in tracks.items()
        if name in [f"{where}{what}{attribute}" for where in ("", f"{path}:") for what in ("", "material.")]
    }
    if any(curve != next(iter(matches.values())) for curve in matches.values()):
        raise InputError(f"it animates {name} differently on several objects: name one of {listed(matches)}")
    return matches


def keys_of(tracks: Tracks) -> list[Key]:
    """Those of the first."""
    keys = []
    for key in next(iter(tracks.values()))["m_Curve"]:
        mode = int(key.get("weightedMode", 0))
        weights = [finite(key[side]) if mode & bit else None for side, bit in (("inWeight", 1), ("outWeight", 2))]
        slopes = float(key["inSlope"]), float(key["outSlope"])
        keys.append(Key(finite(key["time"]), finite(key["value"]), *slopes, *weights))
    return keys


def listed(tracks: Tracks) -> str:
    nested = any(path for path, _ in tracks)
    names = [repr(f"{path}:{attribute}" if nested else attribute) for path, attribute in tracks]
    return ", ".join(names[:8] + ["..."] * (len(names) > 8)) or "no float"
