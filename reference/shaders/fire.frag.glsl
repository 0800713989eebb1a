uniform sampler2D flow, noise, ramp;
uniform float time, rise, bend, reach;
uniform vec2 noise_tiling;

in vec2 uv;
out vec4 colour;

void main() {
    vec2 bent = uv + bend * (texture(flow, vec2(uv.x, uv.y - 0.5 * rise * time)).xy - 0.5);
    float fuel = texture(noise, bent * noise_tiling - vec2(0.0, rise * time)).r;
    float heat = 0.5 * fuel + 0.7 - 0.7 * uv.y / reach - 1.4 * distance(uv.x, 0.5);
    colour = vec4(texture(ramp, vec2(heat, 0.5)).rgb, 1.0);
    if (heat <= 0.1) discard;
}
