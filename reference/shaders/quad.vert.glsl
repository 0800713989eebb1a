// A flat effect: a unit square placed straight on the frame.
uniform vec4 rect;  // x, y, width, height, as fractions of the frame from its top left

in vec2 vertex_uv;
out vec2 uv;

void main() {
    uv = vertex_uv;
    vec2 from_top_left = rect.xy + vec2(uv.x, 1.0 - uv.y) * rect.zw;
    gl_Position = vec4(2.0 * from_top_left.x - 1.0, 1.0 - 2.0 * from_top_left.y, 0.0, 1.0);
}
