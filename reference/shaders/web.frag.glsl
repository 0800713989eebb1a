uniform float time, threshold, threshold_rate;

void main() {
    vec4 c = sample_main();  // before the discard, after which mipmap derivatives are undefined
    if (sample_noise().r < threshold + time * threshold_rate) discard;
    premultiplied = vec4(c.rgb, 1.0);
}
