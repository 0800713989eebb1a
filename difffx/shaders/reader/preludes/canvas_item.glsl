// A centred sprite, at the origin, with no 2D lights.

uniform sampler2D TEXTURE, NORMAL_TEXTURE;
vec2 dx_sprite = dx_size(TEXTURE) == vec2(1.0) ? dx_viewport : dx_size(TEXTURE);
vec2 TEXTURE_PIXEL_SIZE = 1.0 / dx_sprite;
vec2 dx_corner = (UV - 0.5) * dx_sprite, VERTEX = dx_corner, SHADOW_VERTEX;
vec3 NORMAL = vec3(0.0, 0.0, 1.0), LIGHT_VERTEX;
vec4 MODULATE = vec4(1.0), REGION_RECT = vec4(0.0, 0.0, 1.0, 1.0);
bool AT_LIGHT_PASS = false;
mat4 MODEL_MATRIX = dx_noted("the node's transforms, which are the identity", mat4(1.0));
mat4 WORLD_MATRIX = MODEL_MATRIX, EXTRA_MATRIX = MODEL_MATRIX, CANVAS_MATRIX = MODEL_MATRIX;
mat4 SCREEN_MATRIX = MODEL_MATRIX, PROJECTION_MATRIX = MODEL_MATRIX;

// On a quad that is as wide as the view.
vec3 dx_on_quad(vec2 vertex) { return vec3(vertex / dx_sprite * vec2(dx_screen.x / dx_screen.y, -1.0), 0.0); }
void dx_texture_colour(bool wanted) { if (wanted) COLOR *= texture(TEXTURE, UV); }
