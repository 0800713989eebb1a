uniform sampler2D main_texture, noise;
uniform vec3 camera_position, tint;
uniform float height, sharpness;

in vec3 world_position, world_normal;
in vec2 uv;
in float crest;
out vec4 colour;

void main() {
    float edge = world_position.y + 0.5 * texture(noise, uv).r;
    vec3 base = texture(main_texture, uv).rgb;
    if (edge > height) discard;
    float squarely = abs(dot(normalize(world_normal), normalize(camera_position - world_position)));
    float glow = pow(max(1.0 - squarely, 0.0), sharpness) + 0.15 * crest;
    if (edge > height - 0.15) glow += 0.6;
    colour = vec4(tint * base, glow * (gl_FrontFacing ? 0.7 : 0.25));
}
