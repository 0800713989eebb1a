// The head of every fragment shader.
uniform sampler2D main_texture, noise_texture;
uniform vec2 tiling, offset, noise_tiling, noise_offset;

in vec2 uv;
out vec4 premultiplied;

vec4 sample_main() { return texture(main_texture, uv * tiling + offset); }
vec4 sample_noise() { return texture(noise_texture, uv * noise_tiling + noise_offset); }
