// An iris with a coloured rim, in the form of gl-transitions: a comment gives each default.
uniform vec2 centre; // = vec2(0.4, 0.55)
uniform float rim, swirl; // = 0.1
uniform int taps /* = 3 */;
uniform vec3 rim_colour; // = vec3(1.0, 0.6, 0.1);
uniform bool opening; // = true

vec4 blurred(vec2 uv) {
  vec4 sum = vec4(0.0);
  for (int i = 0; i < taps; i++) sum += getToColor(uv + swirl * float(i) * (1.0 - progress));
  return sum / float(taps);
}

vec4 transition(vec2 uv) {
  float reach = opening ? progress : 1.0 - progress, d = length((uv - centre) * vec2(ratio, 1.0));
  if (d < reach) return blurred(uv);
  return mix(getFromColor(uv), vec4(rim_colour, 1.0), step(d, reach + rim));
}
