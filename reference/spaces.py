"""A scene's matrices."""

import numpy as np


def object_to_clip(scene: dict[str, np.ndarray], aspect: float) -> np.ndarray:
    """Unity's space, in which the camera looks along +z, to OpenGL's clip space."""
    view = np.linalg.inv(rigid(scene["camera_position"], scene["camera_rotation"]))
    return projection(scene, aspect) @ view @ object_to_world(scene)


def projection(scene: dict[str, np.ndarray], aspect: float) -> np.ndarray:
    near, far, focal = scene["near"], scene["far"], 1 / np.tan(np.radians(scene["fov"]) / 2)
    matrix = np.diag([focal / aspect, focal, (far + near) / (far - near), 0])
    matrix[2, 3], matrix[3, 2] = -2 * far * near / (far - near), 1
    return matrix


def object_to_world(scene: dict[str, np.ndarray]) -> np.ndarray:
    return rigid(scene["position"], scene["rotation"]) @ np.diag([*scene["scale"], 1])


def rigid(position: np.ndarray, euler_degrees: np.ndarray) -> np.ndarray:
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(euler_degrees)), np.sin(np.radians(euler_degrees))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = about_y @ about_x @ about_z, position
    return matrix
