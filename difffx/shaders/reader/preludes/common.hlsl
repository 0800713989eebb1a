// The stage, in Unity's space, for every engine's prelude to build on.

static float dx_time = dx_input("time", "");
static float2 dx_screen = dx_input("scene", "screen");
static float2 dx_viewport = dx_input("scene", "viewport");
static float3 dx_lens = dx_input("scene", "lens");
static bool dx_is_linear = dx_input("scene", "linear");

static float4x4 dx_object_to_world = {
    dx_input("scene", "world_x"), dx_input("scene", "world_y"), dx_input("scene", "world_z"), 0, 0, 0, 1
};
static float4x4 dx_camera_to_world = {
    dx_input("scene", "camera_x"), dx_input("scene", "camera_y"), dx_input("scene", "camera_z"), 0, 0, 0, 1
};
// View space looks along -z, and clip space is OpenGL's.
static float4x4 dx_mirror = { 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, -1, 0, 0, 0, 0, 1 };
static float4x4 dx_view_to_world = mul(dx_camera_to_world, dx_mirror);
static float4x4 dx_world_to_object = inverse(dx_object_to_world);
static float4x4 dx_world_to_view = inverse(dx_view_to_world);
static float4x4 dx_projection = {
    dx_lens.x * dx_screen.y / dx_screen.x, 0, 0, 0,
    0, dx_lens.x, 0, 0,
    0, 0, (dx_lens.z + dx_lens.y) / (dx_lens.y - dx_lens.z), 2 * dx_lens.z * dx_lens.y / (dx_lens.y - dx_lens.z),
    0, 0, -1, 0
};
static float3 dx_camera = dx_camera_to_world._m03_m13_m23;

float3 dx_to_world(float3 position) { return mul(dx_object_to_world, float4(position, 1)); }
float4 dx_world_to_clip(float3 world) { return mul(dx_projection, mul(dx_world_to_view, float4(world, 1))); }
float4 dx_to_clip(float3 position) { return dx_world_to_clip(dx_to_world(position)); }
float3 dx_from_clip(float4 clip) {
    float4 view = float4(clip.x / dx_projection[0][0], clip.y / dx_projection[1][1], -clip.w, 1);
    return mul(dx_world_to_object, mul(dx_view_to_world, view));
}
float3 dx_normal_to_world(float3 normal) { return normalize(mul(normal, (float3x3)dx_world_to_object)); }

static float3 dx_vertex_position = dx_input("vertex", "position");
static float3 dx_vertex_normal = dx_input("vertex", "normal");
static float2 dx_vertex_uv = dx_input("vertex", "uv");
static float4 dx_vertex_colour = dx_input("vertex", "colour");
// The sum makes it a value of its own, whose use can be told.
static float2 dx_vertex_uv2 = dx_noted("further sets of uv, which read as the first", dx_vertex_uv + 1e-9);
// As on the built-in sphere, quad and plane.
static float3 dx_vertex_tangent = dx_noted(
    "the mesh's own tangents: they run level around its y axis",
    normalize(float3(1e-6 - dx_vertex_normal.z, 0, dx_vertex_normal.x))
);

static float2 dx_pixel_uv = dx_input("pixel", "uv");
static float4 dx_pixel_colour = dx_input("pixel", "colour");
static float3 dx_pixel_position = dx_input("pixel", "position");
static float3 dx_pixel_normal = dx_input("pixel", "normal");
static float3 dx_pixel_view = dx_input("pixel", "view");
static float2 dx_pixel_screen = dx_input("pixel", "screen");
static float dx_pixel_depth = dx_input("pixel", "depth");
static bool dx_pixel_facing = dx_input("pixel", "facing");
static float4 dx_pixel_clip = {
    (2 * dx_pixel_screen - 1) * dx_pixel_depth, mul(dx_projection, float4(0, 0, -dx_pixel_depth, 1)).zw
};
static float4 dx_pixel_window = {
    dx_pixel_screen * dx_screen, 0.5 + 0.5 * dx_pixel_clip.z / dx_pixel_depth, 1 / dx_pixel_depth
};

// Those of a new Unity scene.
static float3 dx_to_light = normalize(dx_light("light_direction", float3(0.321, 0.766, -0.557), float2(-1, 1)));
static float3 dx_light_colour = dx_light("light_colour", float3(1.0, 0.957, 0.839), float2(0, 4));
static float3 dx_ambient = dx_light("ambient", float3(0.212, 0.227, 0.259), float2(0, 1));
float3 dx_lambert(float3 normal) { return dx_light_colour * max(dot(normal, dx_to_light), 0); }

float4 dx_sample_between(sampler2D image, float2 uv, float2 along_x, float2 along_y, float bias) {
    float longest = max(length(along_x * dx_size(image)), length(along_y * dx_size(image)));
    return dx_sample(image, uv, log2(longest) + bias);
}
float4 dx_sample_biased(sampler2D image, float2 uv, float bias) {
    return dx_sample_between(image, uv, ddx(uv), ddy(uv), bias);
}
int2 dx_level_size(sampler2D image, int level) { return max((int2)dx_size(image) >> level, 1); }
float4 dx_texel(sampler2D image, int2 texel, int level) {
    return dx_sample(image, (texel + 0.5) / dx_level_size(image, level), level);
}
