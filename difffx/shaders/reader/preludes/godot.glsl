// What both kinds of Godot's shaders share, under the names of versions 3 and 4.

const float PI = 3.14159265358979, TAU = 6.28318530717959, E = 2.71828182845905;
float TIME = dx_time;
vec2 SCREEN_PIXEL_SIZE = 1.0 / dx_screen, VIEWPORT_SIZE = dx_screen;
bool FRONT_FACING = dx_pixel_facing;
uniform sampler2D SCREEN_TEXTURE, DEPTH_TEXTURE;

vec2 UV = vec2(dx_vertex_uv.x, 1.0 - dx_vertex_uv.y), UV2 = vec2(dx_vertex_uv2.x, 1.0 - dx_vertex_uv2.y), SCREEN_UV;
vec4 COLOR = dx_vertex_colour, FRAGCOORD, INSTANCE_CUSTOM;
int INSTANCE_ID;
float POINT_SIZE = 1.0;
vec3 NORMALMAP = vec3(0.5, 0.5, 1.0), NORMAL_MAP = NORMALMAP;
float NORMALMAP_DEPTH = 1.0, NORMAL_MAP_DEPTH = 1.0;

// Godot 4 counts the screen from its top.
float dx_up = 1.0;
#define dFdy(x) (dx_up * ddy(x))
void dx_enter_pixel(bool top_down) {
    dx_up = top_down ? -1.0 : 1.0;
    SCREEN_UV = vec2(dx_pixel_screen.x, top_down ? 1.0 - dx_pixel_screen.y : dx_pixel_screen.y);
    FRAGCOORD = vec4(SCREEN_UV * dx_screen, dx_pixel_window.zw);
}
