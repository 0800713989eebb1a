uniform mat4 object_to_clip, object_to_world;
uniform float time, ripple;

in vec3 vertex_position, vertex_normal;
in vec2 vertex_uv;
out vec3 world_position, world_normal;
out vec2 uv;
out float crest;

void main() {
    float wave = sin(20.0 * vertex_position.y - 4.0 * time);
    vec4 moved = vec4(vertex_position + vertex_normal * wave * ripple, 1.0);
    crest = (wave + 1.0) / 2.0;
    uv = vertex_uv;
    world_position = (object_to_world * moved).xyz;
    world_normal = normalize(transpose(inverse(mat3(object_to_world))) * vertex_normal);
    gl_Position = object_to_clip * moved;
}
