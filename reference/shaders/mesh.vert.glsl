// A mesh that keeps its shape.
uniform mat4 object_to_clip;

in vec3 vertex_position;
in vec2 vertex_uv;
out vec2 uv;

void main() {
    uv = vertex_uv;
    gl_Position = object_to_clip * vec4(vertex_position, 1.0);
}
