shader_type canvas_item;

uniform sampler2D noise;
uniform float amount : hint_range(0, 1) = 0.4;
uniform vec4 edge : hint_color = vec4(1.0, 0.5, 0.1, 0.9);
uniform int bands = 3;
varying float across;

void vertex() {
	UV.x = 1.0 - UV.x;
	across = VERTEX.y * TEXTURE_PIXEL_SIZE.y;
}

float height(vec2 uv) {
	return 0.7 * texture(noise, uv * 0.8 + 0.1).r + 0.3 * uv.y;
}

void fragment() {
	vec4 sprite = texture(TEXTURE, UV);
	float left = height(UV) - amount;
	COLOR = left < 0.08 ? edge : sprite;
	COLOR.b += 0.3 * floor((across + 0.51) * float(bands)) / float(bands);
	if (left < 0.0) {
		COLOR.a = 0.0
	}
}
