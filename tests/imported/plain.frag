#ifdef GL_ES
precision mediump float;
#endif
uniform float u_time;
uniform vec2 u_resolution;
uniform sampler2D picture;
varying vec2 v_texcoord;

void main(void) {
    vec2 cell = floor(gl_FragCoord.xy / u_resolution.y * 5.3 + 0.21 * u_time);
    if (mod(cell.x + cell.y, 3.0) < 0.5) discard;
    gl_FragColor = texture2D(picture, v_texcoord) * 1.5;
}
