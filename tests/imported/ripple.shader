shader_type canvas_item;
render_mode blend_add;

uniform float lean : hint_range(0, 30) = 9.0;

void vertex() {
	VERTEX = 0.7 * VERTEX + vec2(lean * (UV.y - 0.5), 3.3);
}
