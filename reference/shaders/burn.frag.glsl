uniform float percent, band, fade;

void main() {
    vec4 c = sample_main();
    vec4 n = sample_noise();
    if (n.r <= percent) discard;
    if (n.r <= band * percent) c *= vec4(n.rgb, 1.0 - fade * percent);
    premultiplied = vec4(c.rgb * c.a, c.a);
}
