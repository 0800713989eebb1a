shader_type spatial;
render_mode unshaded, cull_disabled;

uniform sampler2D mask;
uniform vec4 tint : hint_color = vec4(0.9, 0.5, 0.2, 1.0);
uniform float level : hint_range(-2, 2) = 0.3;
varying vec3 world;

void vertex() {
	VERTEX += 0.08 * NORMAL * sin(7.0 * VERTEX.z + 3.0 * VERTEX.x);
	world = (WORLD_MATRIX * vec4(VERTEX, 1.0)).xyz;
}

void fragment() {
	if (world.y + 0.3 * world.z + texture(mask, UV).r - 0.5 > level) discard;
	ALBEDO = tint.rgb * (0.3 + 0.7 * abs(dot(NORMAL, VIEW))) + 0.2 * vec3(0.0, UV.y, 0.5 + 0.5 * NORMAL.x);
}
