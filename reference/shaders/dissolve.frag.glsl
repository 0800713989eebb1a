uniform float percent, edge_width, feather, channel, invert;
uniform float sweep, radial, sweep_angle;
uniform vec2 sweep_center;
uniform vec4 edge0, edge1, edge2, edge3;
uniform float stop1, stop2;

float gradient() {
    if (radial > 0.5) return sqrt(2.0) * distance(uv, sweep_center);
    return 0.5 + dot(uv - 0.5, vec2(cos(sweep_angle), sin(sweep_angle)));
}

vec4 ramp(float x) {
    if (x < stop1) return mix(edge0, edge1, x / stop1);
    if (x < stop2) return mix(edge1, edge2, (x - stop1) / (stop2 - stop1));
    return mix(edge2, edge3, (x - stop2) / (1.0 - stop2));
}

void main() {
    vec4 c = sample_main();
    float n = sample_noise()[int(channel)];
    if (invert > 0.5) n = 1.0 - n;
    float d = mix(n, gradient(), sweep) - percent;
    if (d <= 0.0) discard;
    vec4 e = d < edge_width ? ramp(d / edge_width) : vec4(0.0);
    vec3 rgb = clamp(c.rgb * (1.0 - e.a) + e.rgb, 0.0, 1.0);
    float alpha = feather > 0.0 ? c.a * smoothstep(0.0, feather, d) : c.a;
    premultiplied = vec4(rgb * alpha, alpha);
}
