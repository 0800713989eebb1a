// GLSL's functions of textures, and those that write to an argument.

vec4 texture(sampler2D image, vec2 uv) { return dx_sample(image, uv); }
vec4 texture(sampler2D image, vec2 uv, float bias) { return dx_sample_biased(image, uv, bias); }
vec4 textureLod(sampler2D image, vec2 uv, float level) { return dx_sample(image, uv, level); }
vec4 textureGrad(sampler2D image, vec2 uv, vec2 x, vec2 y) { return dx_sample_between(image, uv, x, y, 0.0); }
vec4 textureProj(sampler2D image, vec3 uv) { return dx_sample(image, uv.xy / uv.z); }
vec4 textureProj(sampler2D image, vec4 uv) { return dx_sample(image, uv.xy / uv.w); }
vec4 textureOffset(sampler2D image, vec2 uv, ivec2 by) { return dx_sample(image, uv + vec2(by) / dx_size(image)); }
vec4 texelFetch(sampler2D image, ivec2 texel, int level) { return dx_texel(image, texel, level); }
ivec2 textureSize(sampler2D image, int level) { return dx_level_size(image, level); }
#define texture2D texture
#define textureCube texture
#define texture2DLod textureLod
#define texture2DLodEXT textureLod
#define texture2DProj textureProj

#define dx_modf(kind) kind modf(kind x, out kind whole) { whole = trunc(x); return x - whole; }
dx_modf(float) dx_modf(vec2) dx_modf(vec3) dx_modf(vec4)
