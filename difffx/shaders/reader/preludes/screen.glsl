// What Shadertoy, gl-transitions and plain fragment shaders are given.

#define GL_ES 1
#define GL_FRAGMENT_PRECISION_HIGH 1
#define __VERSION__ 300
#define HW_PERFORMANCE 1

vec4 gl_FragCoord = vec4(dx_pixel_uv * dx_viewport, 0.5, 1.0);
vec4 gl_FragColor;
bool gl_FrontFacing = dx_pixel_facing;

vec3 iResolution = vec3(dx_viewport, 1.0);
float iTime = dx_time, iGlobalTime = dx_time, iFrameRate = 60.0, iTimeDelta = 1.0 / 60.0, iSampleRate = 44100.0;
int iFrame = int(dx_time * iFrameRate + 0.5);
vec4 iDate = vec4(0.0, 0.0, 0.0, dx_time);
float iChannelTime[4] = float[](dx_time, dx_time, dx_time, dx_time);
uniform vec4 iMouse;
uniform sampler2D iChannel0, iChannel1, iChannel2, iChannel3;
vec3 iChannelResolution[4] = vec3[](
    vec3(dx_size(iChannel0), 1.0), vec3(dx_size(iChannel1), 1.0),
    vec3(dx_size(iChannel2), 1.0), vec3(dx_size(iChannel3), 1.0)
);
