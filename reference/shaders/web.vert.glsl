uniform mat4 object_to_clip;
uniform float time, k1, k2, b1, growth, flip, lift;

in vec3 vertex_position;
in vec3 vertex_normal;
in vec2 vertex_uv;
out vec2 uv;

void main() {
    vec3 p = vertex_position + time * vertex_normal * vec3(growth + flip, growth, growth);
    p.y += lift - k2 * sin(time * k1 * p.x * p.z + b1);
    uv = vertex_uv;
    gl_Position = object_to_clip * vec4(p, 1.0);
}
