// What gl-transitions supplies.

uniform sampler2D from, to;
uniform float progress;
float ratio = dx_viewport.x / dx_viewport.y;

vec4 getFromColor(vec2 uv) { return texture(from, uv); }
vec4 getToColor(vec2 uv) { return texture(to, uv); }
