// Godot's space is ours with z the other way. A fragment works in view space, and in linear light.

mat4 dx_model = dx_mirror * transpose(dx_object_to_world) * dx_mirror;
mat4 MODEL_MATRIX = dx_model, WORLD_MATRIX = dx_model;
mat4 INV_VIEW_MATRIX = dx_mirror * transpose(dx_view_to_world), CAMERA_MATRIX = INV_VIEW_MATRIX;
mat4 VIEW_MATRIX = transpose(dx_world_to_view) * dx_mirror, INV_CAMERA_MATRIX = VIEW_MATRIX;
mat4 MAIN_CAM_INV_VIEW_MATRIX = INV_VIEW_MATRIX;
mat4 dx_model_view = VIEW_MATRIX * dx_model, MODELVIEW_MATRIX = dx_model_view;
mat3 MODEL_NORMAL_MATRIX = transpose(inverse(mat3(dx_model))), MODELVIEW_NORMAL_MATRIX = mat3(VIEW_MATRIX) * MODEL_NORMAL_MATRIX;
mat4 PROJECTION_MATRIX = transpose(dx_projection), INV_PROJECTION_MATRIX = inverse(PROJECTION_MATRIX);
vec3 NODE_POSITION_WORLD = dx_model[3].xyz, NODE_POSITION_VIEW = dx_model_view[3].xyz, EYE_OFFSET;
vec3 CAMERA_POSITION_WORLD = INV_VIEW_MATRIX[3].xyz, CAMERA_DIRECTION_WORLD = INV_VIEW_MATRIX[2].xyz;
bool OUTPUT_IS_SRGB = false;
int VIEW_INDEX;

vec3 dx_mirrored(vec3 v) { return vec3(v.xy, -v.z); }
vec3 VERTEX = dx_mirrored(dx_vertex_position), NORMAL = dx_mirrored(dx_vertex_normal);
vec3 TANGENT = dx_mirrored(dx_vertex_tangent), BINORMAL = cross(NORMAL, TANGENT), VIEW;
vec4 POSITION;

vec3 ALBEDO = vec3(1.0), EMISSION, TRANSMISSION, BACKLIGHT;
float ALPHA = 1.0, ALPHA_SCISSOR, ALPHA_SCISSOR_THRESHOLD, AO = 1.0, AO_LIGHT_AFFECT, PREMUL_ALPHA_FACTOR = 1.0;
float METALLIC, ROUGHNESS = 1.0, SPECULAR = 0.5, RIM, RIM_TINT, ANISOTROPY, SSS_STRENGTH;
float CLEARCOAT, CLEARCOAT_GLOSS, CLEARCOAT_ROUGHNESS, ALPHA_HASH_SCALE, ALPHA_ANTIALIASING_EDGE;
vec2 ANISOTROPY_FLOW, ALPHA_TEXTURE_COORDINATE;

void dx_transform(mat4 by) {
    VERTEX = (by * vec4(VERTEX, 1.0)).xyz;
    NORMAL = normalize(transpose(inverse(mat3(by))) * NORMAL);
    TANGENT = normalize(mat3(by) * TANGENT);
    BINORMAL = normalize(mat3(by) * BINORMAL);
}
vec4 dx_project(mat4 projection) { return projection * vec4(VERTEX, 1.0); }

void dx_enter_surface(bool has_back) {
    VIEW = -normalize(VERTEX);
    NORMAL = normalize(NORMAL) * (has_back && !FRONT_FACING ? -1.0 : 1.0);
}

vec3 dx_bent(vec3 texel, float depth) {
    vec2 across = 2.0 * texel.xy - 1.0;
    if (across == vec2(0.0)) return NORMAL;
    vec3 bent = normalize(TANGENT) * across.x + normalize(BINORMAL) * across.y + NORMAL * sqrt(1.0 - dot(across, across));
    return normalize(mix(NORMAL, bent, depth));
}

vec4 dx_shaded(bool is_lit) {
    if (ALPHA < ALPHA_SCISSOR + ALPHA_SCISSOR_THRESHOLD) discard;
    vec3 colour = ALBEDO;
    if (is_lit) {
        vec3 normal = dx_bent(NORMAL_MAP + (NORMALMAP - vec3(0.5, 0.5, 1.0)), NORMAL_MAP_DEPTH * NORMALMAP_DEPTH);
        normal = dx_mirrored(mat3(INV_VIEW_MATRIX) * normal);
        colour = ALBEDO * (1.0 - METALLIC) * (dx_lambert(normal) + dx_ambient * AO) + EMISSION;
    }
    colour = clamp(colour, 0.0, 1.0);
    return vec4(dx_is_linear ? colour : dx_encoded(colour), ALPHA);
}
