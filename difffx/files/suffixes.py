"""The kinds of file that are read, by how their names end."""

WRITTEN_STILL_SUFFIXES = (".png", ".jpg", ".jpeg", ".tga", ".bmp", ".webp")
STILL_SUFFIXES = (*WRITTEN_STILL_SUFFIXES, ".tif", ".tiff", ".psd", ".psb", ".dds", ".exr", ".apng")
MESH_READERS = {".obj": "obj", ".gltf": "gltf", ".glb": "gltf", ".fbx": "fbx"}

# By FFmpeg's name for each container. All of them hold their own frames, and name no other file.
VIDEO_CONTAINERS = {
    "gif": (".gif",),
    "apng": (),
    "mov": (".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".f4v"),
    "matroska": (".webm", ".mkv"),
    "avi": (".avi",),
    "asf": (".wmv", ".asf"),
    "flv": (".flv",),
    "mpegts": (".ts", ".mts", ".m2ts"),
    "mpeg": (".mpg", ".mpeg", ".vob"),
    "ogg": (".ogv", ".ogg"),
    "mxf": (".mxf",),
    "dv": (".dv",),
    "ivf": (".ivf",),
    "nut": (".nut",),
    "yuv4mpegpipe": (".y4m",),
}
VIDEO_SUFFIXES = tuple(suffix for suffixes in VIDEO_CONTAINERS.values() for suffix in suffixes)
GLSL_SUFFIXES = (".glsl", ".frag", ".fs", ".fsh", ".fp")
SHADER_SUFFIXES = (".shader", ".gdshader", *GLSL_SUFFIXES, ".mat", ".tres")
GRAPH_SUFFIX = ".shadergraph"
