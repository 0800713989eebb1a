// Unity's built-in pipeline, as on OpenGL: no fog, shadows, lightmaps, instancing or stereo.

#define UNITY_VERSION 202230
#define SHADER_TARGET 35
#define SHADER_API_GLCORE 1
#define SHADER_API_DESKTOP 1
#define UNITY_PASS_FORWARDBASE 1
#define DIRECTIONAL 1
#define USING_DIRECTIONAL_LIGHT 1
#define LIGHTMAP_OFF 1
#define UNITY_NEAR_CLIP_VALUE (-1.0)
#define UNITY_PI 3.14159265359
#define UNITY_TWO_PI 6.28318530718
#define UNITY_FOUR_PI 12.5663706144
#define UNITY_HALF_PI 1.57079632679
#define UNITY_INV_PI 0.31830988618
#define UNITY_INV_TWO_PI 0.15915494309

// Textures, in the old style and the new.
float4 tex2D(sampler2D image, float2 uv) { return dx_sample(image, uv); }
float4 tex2D(sampler2D image, float2 uv, float2 x, float2 y) { return dx_sample_between(image, uv, x, y, 0); }
float4 tex2Dgrad(sampler2D image, float2 uv, float2 x, float2 y) { return tex2D(image, uv, x, y); }
float4 tex2Dlod(sampler2D image, float4 uv) { return dx_sample(image, uv.xy, uv.w); }
float4 tex2Dbias(sampler2D image, float4 uv) { return dx_sample_biased(image, uv.xy, uv.w); }
float4 tex2Dproj(sampler2D image, float4 uv) { return dx_sample(image, uv.xy / uv.w); }
float4 tex2Dproj(sampler2D image, float3 uv) { return dx_sample(image, uv.xy / uv.z); }
float4 dx_Sample(Texture2D image, SamplerState how, float2 uv) { return dx_sample(dx_sampled_by(image, how), uv); }
float4 dx_SampleLevel(Texture2D image, SamplerState how, float2 uv, float level) {
    return dx_sample(dx_sampled_by(image, how), uv, level);
}
float4 dx_SampleBias(Texture2D image, SamplerState how, float2 uv, float bias) {
    return dx_sample_biased(dx_sampled_by(image, how), uv, bias);
}
float4 dx_SampleGrad(Texture2D image, SamplerState how, float2 uv, float2 x, float2 y) {
    return tex2D(dx_sampled_by(image, how), uv, x, y);
}
float4 dx_Load(Texture2D image, int3 texel) { return dx_texel(image, texel.xy, texel.z); }
void dx_GetDimensions(Texture2D image, out float width, out float height) {
    width = dx_size(image).x;
    height = dx_size(image).y;
}
#define texCUBE tex2D
#define texCUBElod tex2Dlod
#define texCUBEbias tex2Dbias
#define tex3D tex2D
#define tex3Dlod tex2Dlod
#define TRANSFORM_TEX(uv, name) (uv.xy * name##_ST.xy + name##_ST.zw)
#define UNITY_DECLARE_TEX2D(name) Texture2D name; SamplerState sampler##name
#define UNITY_DECLARE_TEX2D_NOSAMPLER(name) Texture2D name
#define UNITY_DECLARE_TEXCUBE(name) TextureCube name; SamplerState sampler##name
#define UNITY_DECLARE_TEX2DARRAY(name) Texture2DArray name; SamplerState sampler##name
#define UNITY_DECLARE_DEPTH_TEXTURE(name) sampler2D name
#define UNITY_DECLARE_SCREENSPACE_TEXTURE(name) sampler2D name;
#define UNITY_SAMPLE_TEX2D(name, uv) tex2D(name, uv)
#define UNITY_SAMPLE_TEX2D_SAMPLER(name, other, uv) name.Sample(sampler##other, uv)
#define UNITY_SAMPLE_TEX2DARRAY tex2D
#define UNITY_SAMPLE_TEXCUBE tex2D
#define UNITY_SAMPLE_TEXCUBE_LOD(name, direction, level) tex2D(name, direction)
#define UNITY_SAMPLE_SCREENSPACE_TEXTURE tex2D
#define UNITY_SAMPLE_DEPTH(texel) (texel).r
#define UNITY_PROJ_COORD(uv) uv
#define SAMPLE_DEPTH_TEXTURE(image, ...) dx_depth_in(image, __VA_ARGS__)
#define SAMPLE_DEPTH_TEXTURE_PROJ(image, uv) tex2Dproj(image, uv).r
#define SAMPLE_DEPTH_TEXTURE_LOD(image, uv) tex2Dlod(image, uv).r
float dx_depth_in(sampler2D image, float2 uv) { return tex2D(image, uv).r; }
float dx_depth_in(Texture2D image, SamplerState how, float2 uv) { return image.Sample(how, uv).r; }
TextureCube unity_SpecCube0;

// Functions of any size of vector.
#define dx_for(kind) \
    void clip(kind x) { if (any(x < 0)) discard; } \
    void sincos(kind x, out kind sine, out kind cosine) { sine = sin(x); cosine = cos(x); } \
    kind Pow4(kind x) { return pow(x, 4); } \
    kind Pow5(kind x) { return pow(x, 5); } \
    kind modf(kind x, out kind whole) { whole = trunc(x); return x - whole; }
dx_for(float) dx_for(float2) dx_for(float3) dx_for(float4)

static float4 _Time = dx_time * float4(0.05, 1, 2, 3);
static float4 _SinTime = sin(dx_time * float4(0.125, 0.25, 0.5, 1)), _CosTime = cos(dx_time * float4(0.125, 0.25, 0.5, 1));
static float4 unity_DeltaTime = float4(1.0 / 60, 60, 1.0 / 60, 60);
static float4 _ScreenParams = float4(dx_screen, 1 + 1 / dx_screen);
static float4 _ProjectionParams = float4(1, dx_lens.yz, 1 / dx_lens.z), unity_OrthoParams;
static float4 _ZBufferParams = float2(1 - dx_lens.z / dx_lens.y, dx_lens.z / dx_lens.y).xyxy / float2(1, dx_lens.z).xxyy;
static float3 _WorldSpaceCameraPos = dx_camera;
static float4 unity_WorldTransformParams = 1, unity_LODFade = 1, _TextureSampleAdd;
static float4 unity_ColorSpaceDouble = dx_is_linear ? float4(4.5948.xxx, 2) : 2;
static float4 unity_ColorSpaceLuminance = dx_is_linear ? float4(0.03968, 0.45802, 0.0061, 1) : float4(0.22, 0.707, 0.071, 0);
static float4 unity_ColorSpaceGrey = float4(dx_is_linear ? 0.21404.xxx : 0.5, 0.5);

static float4x4 unity_ObjectToWorld = dx_object_to_world, _Object2World = dx_object_to_world;
static float4x4 unity_WorldToObject = dx_world_to_object, _World2Object = dx_world_to_object;
static float4x4 UNITY_MATRIX_M = dx_object_to_world, UNITY_MATRIX_I_M = dx_world_to_object;
static float4x4 UNITY_MATRIX_V = dx_world_to_view, unity_MatrixV = dx_world_to_view;
static float4x4 UNITY_MATRIX_I_V = dx_view_to_world, unity_MatrixInvV = dx_view_to_world;
static float4x4 UNITY_MATRIX_P = dx_projection, unity_CameraProjection = dx_projection;
static float4x4 UNITY_MATRIX_I_P = inverse(dx_projection), unity_CameraInvProjection = UNITY_MATRIX_I_P;
static float4x4 unity_CameraToWorld = dx_camera_to_world, unity_WorldToCamera = inverse(dx_camera_to_world);
static float4x4 UNITY_MATRIX_VP = mul(dx_projection, dx_world_to_view), unity_MatrixVP = UNITY_MATRIX_VP;
static float4x4 UNITY_MATRIX_I_VP = mul(dx_view_to_world, UNITY_MATRIX_I_P);
static float4x4 UNITY_MATRIX_MV = mul(dx_world_to_view, dx_object_to_world);
static float4x4 UNITY_MATRIX_MVP = mul(UNITY_MATRIX_VP, dx_object_to_world);
static float4x4 UNITY_MATRIX_T_MV = transpose(UNITY_MATRIX_MV);
static float4x4 UNITY_MATRIX_IT_MV = transpose(mul(dx_world_to_object, dx_view_to_world));
static float4x4 UNITY_MATRIX_TEXTURE0 = mul(dx_mirror, dx_mirror);

struct appdata_base { float4 vertex : POSITION; float3 normal : NORMAL; float4 texcoord : TEXCOORD0; };
struct appdata_tan { float4 vertex : POSITION; float4 tangent : TANGENT; float3 normal : NORMAL; float4 texcoord : TEXCOORD0; };
struct appdata_full {
    float4 vertex : POSITION; float4 tangent : TANGENT; float3 normal : NORMAL; float4 texcoord : TEXCOORD0;
    float4 texcoord1 : TEXCOORD1; float4 texcoord2 : TEXCOORD2; float4 texcoord3 : TEXCOORD3; float4 color : COLOR;
};
struct appdata_img { float4 vertex : POSITION; float2 texcoord : TEXCOORD0; };
struct v2f_img { float4 pos : SV_POSITION; float2 uv : TEXCOORD0; };
v2f_img vert_img(appdata_img v) { v2f_img o = { dx_to_clip(v.vertex), v.texcoord }; return o; }

// What each semantic holds, by its name.
static float4 dx_POSITION = float4(dx_vertex_position, 1), dx_NORMAL = float4(dx_vertex_normal, 0);
static float4 dx_TANGENT = float4(dx_vertex_tangent, -1), dx_COLOR = dx_vertex_colour;
static float4 dx_TEXCOORD = float4(dx_vertex_uv, 0, 1), dx_TEXCOORD1 = float4(dx_vertex_uv2, 0, 1);
static float4 dx_TEXCOORD2 = dx_TEXCOORD1, dx_TEXCOORD3 = dx_TEXCOORD1;
static float4 dx_at_SV_POSITION = float4(dx_pixel_window.xyz, dx_pixel_depth), dx_at_VPOS = dx_at_SV_POSITION;
static float4 dx_at_WPOS = dx_at_SV_POSITION;
static float dx_at_VFACE = dx_pixel_facing ? 1 : -1;
static bool dx_at_SV_ISFRONTFACE = dx_pixel_facing;
static int dx_SV_INSTANCEID;

float4 UnityObjectToClipPos(float3 position) { return dx_to_clip(position); }
float4 UnityWorldToClipPos(float3 world) { return dx_world_to_clip(world); }
float4 UnityViewToClipPos(float3 view) { return mul(dx_projection, float4(view, 1)); }
float3 UnityWorldToViewPos(float3 world) { return mul(dx_world_to_view, float4(world, 1)); }
float3 UnityObjectToViewPos(float3 position) { return UnityWorldToViewPos(dx_to_world(position)); }
float3 UnityObjectToWorldNormal(float3 normal) { return dx_normal_to_world(normal); }
float3 UnityObjectToWorldDir(float3 way) { return normalize(mul((float3x3)dx_object_to_world, way)); }
float3 UnityWorldToObjectDir(float3 way) { return normalize(mul((float3x3)dx_world_to_object, way)); }
float3 UnityWorldSpaceViewDir(float3 world) { return dx_camera - world; }
float3 WorldSpaceViewDir(float3 position) { return dx_camera - dx_to_world(position); }
float3 ObjSpaceViewDir(float3 position) { return mul(dx_world_to_object, float4(dx_camera, 1)).xyz - position; }
float2 TransformViewToProjection(float2 way) { return mul((float2x2)dx_projection, way); }
float3 TransformViewToProjection(float3 way) { return mul((float3x3)dx_projection, way); }
float4 ComputeScreenPos(float4 clip) { return float4(0.5 * (clip.xy + clip.w), clip.zw); }
float2 MultiplyUV(float4x4 by, float2 uv) { return mul(by, float4(uv, 0, 0)); }
float4 UnityPixelSnap(float4 clip) { return float4(round(clip.xy / clip.w * 0.5 * dx_screen) / (0.5 * dx_screen) * clip.w, clip.zw); }
#define ComputeGrabScreenPos ComputeScreenPos
#define ComputeNonStereoScreenPos ComputeScreenPos
#define UnityStereoTransformScreenSpaceTex(uv) (uv)
#define UnityStereoScreenSpaceUVAdjust(uv, placing) ((uv).xy * (placing).xy + (placing).zw)
#define COMPUTE_EYEDEPTH(o) o = -UnityObjectToViewPos(v.vertex).z
#define COMPUTE_DEPTH_01 (-UnityObjectToViewPos(v.vertex).z / dx_lens.z)
#define COMPUTE_VIEW_NORMAL normalize(mul((float3x3)UNITY_MATRIX_IT_MV, v.normal))
#define DECODE_EYEDEPTH LinearEyeDepth
#define SCALED_NORMAL v.normal
#define TANGENT_SPACE_ROTATION \
    float3 binormal = v.tangent.w * cross(normalize(v.normal), normalize(v.tangent.xyz)); \
    float3x3 rotation = float3x3(v.tangent.xyz, binormal, v.normal)

float Linear01Depth(float z, float4 terms = _ZBufferParams) { return 1 / (terms.x * z + terms.y); }
float LinearEyeDepth(float z, float4 terms = _ZBufferParams) { return 1 / (terms.z * z + terms.w); }
float DecodeFloatRG(float2 code) { return code.x + code.y / 255; }
float DecodeFloatRGBA(float4 code) { return DecodeFloatRG(code.xy) + DecodeFloatRG(code.zw) / 65025; }
float3 DecodeViewNormalStereo(float4 code) {
    float2 flat = (2 * code.xy - 1) * 1.7777;
    return float3(2 * flat, 1 - dot(flat, flat)) / (1 + dot(flat, flat));
}
void DecodeDepthNormal(float4 code, out float depth, out float3 normal) {
    depth = DecodeFloatRG(code.zw);
    normal = DecodeViewNormalStereo(code);
}
float3 UnpackScaleNormal(float4 texel, float scale = 1) {
    float2 across = (2 * texel.xy - 1) * scale;
    return float3(across, sqrt(1 - saturate(dot(across, across))));
}
#define UnpackNormal UnpackScaleNormal
#define UnpackNormalmapRGorAG UnpackScaleNormal
#define UnpackNormalWithScale UnpackScaleNormal
float2 ParallaxOffset(float height, float scale, float3 view) {
    return (height - 0.5) * scale * normalize(view).xy / (normalize(view).z + 0.42);
}
float3 BlendNormals(float3 a, float3 b) { return normalize(float3(a.xy + b.xy, a.z * b.z)); }
float Luminance(float3 rgb) { return dot(rgb, unity_ColorSpaceLuminance.rgb); }
float LinearRgbToLuminance(float3 rgb) { return dot(rgb, float3(0.2126729, 0.7151522, 0.072175)); }
float3 GammaToLinearSpace(float3 rgb) { return dx_decoded(rgb); }
float3 LinearToGammaSpace(float3 rgb) { return dx_encoded(rgb); }
#define UIGammaToLinear GammaToLinearSpace
bool IsGammaSpace() { return !dx_is_linear; }
#define Unity_SafeNormalize normalize

// One directional light, and an ambient colour.
static float4 _WorldSpaceLightPos0 = float4(dx_to_light, 0), _LightColor0 = float4(dx_light_colour, 1);
static float4 UNITY_LIGHTMODEL_AMBIENT = float4(dx_ambient, 1), unity_AmbientSky = UNITY_LIGHTMODEL_AMBIENT;
static float4 unity_AmbientEquator = unity_AmbientSky, unity_AmbientGround = unity_AmbientSky;
float4 _SpecColor;
float3 ShadeSH9(float4 normal) { return dx_ambient; }
float3 UnityWorldSpaceLightDir(float3 world) { return dx_to_light; }
float3 WorldSpaceLightDir(float3 position) { return dx_to_light; }
float3 ObjSpaceLightDir(float3 position) { return mul((float3x3)dx_world_to_object, dx_to_light); }
float DotClamped(float3 a, float3 b) { return saturate(dot(a, b)); }
float dx_unshadowed() { return dx_noted("shadows", 1.0); }
#define SHADOW_ATTENUATION(i) dx_unshadowed()
#define LIGHT_ATTENUATION(i) dx_unshadowed()
#define UNITY_SHADOW_ATTENUATION(i, world) dx_unshadowed()
#define UNITY_LIGHT_ATTENUATION(name, i, world) float name = dx_unshadowed();

// Sprites and UI, which no mask clips.
static float4 _ClipRect = float2(-1e9, 1e9).xxyy, _RendererColor = 1;
static float _UIMaskSoftnessX, _UIMaskSoftnessY, _UIVertexColorAlwaysGammaSpace;
sampler2D _MainTex;
float4 _Color;
float2 _Flip;
struct appdata_t { float4 vertex : POSITION; float4 color : COLOR; float2 texcoord : TEXCOORD0; };
struct v2f { float4 vertex : SV_POSITION; float4 color : COLOR; float2 texcoord : TEXCOORD0; };
float UnityGet2DClipping(float2 place, float4 box) { return 1; }
float4 UnityFlipSprite(float3 position, float2 flip) { return float4(position, 1); }
float4 SampleSpriteTexture(float2 uv) { return tex2D(_MainTex, uv); }
v2f SpriteVert(appdata_t v) { v2f o = { dx_to_clip(v.vertex), v.color * _Color, v.texcoord }; return o; }

// Surface shaders.
struct SurfaceOutput { float3 Albedo, Normal, Emission; float Specular, Gloss, Alpha; };
struct SurfaceOutputStandard { float3 Albedo, Normal, Emission; float Metallic, Smoothness, Occlusion, Alpha; };
struct SurfaceOutputStandardSpecular { float3 Albedo, Specular, Normal, Emission; float Smoothness, Occlusion, Alpha; };
struct UnityLight { float3 color, dir; float ndotl; };
struct UnityIndirect { float3 diffuse, specular; };
struct UnityGI { UnityLight light; UnityIndirect indirect; };
struct UnityGIInput { UnityLight light; float3 worldPos, worldViewDir; float atten; float3 ambient; float4 lightmapUV; };
static float3x3 dx_from_tangent = transpose(float3x3(0, 0, 0, 0, 0, 0, dx_pixel_normal));
static UnityGI dx_lights = { dx_light_colour, dx_to_light, 0, dx_ambient, 0, 0, 0 };
static UnityGIInput dx_light_data = { dx_lights.light, dx_pixel_position, dx_pixel_view, 1, dx_ambient, 0, 0, 0, 0 };
UnityGI UnityGI_Base(UnityGIInput data, float occlusion, float3 normal) {
    UnityGI lights = dx_lights;
    lights.indirect.diffuse *= dx_noted("reflections and light probes", 1.0) * occlusion;
    return lights;
}
#define UnityGlobalIllumination(data, occlusion, ...) UnityGI_Base(data, occlusion, 0)
#define UnityGI_IndirectSpecular(...) dx_noted("reflections and light probes", 0.0)
struct Unity_GlossyEnvironmentData { float roughness; float3 reflUVW; };
#define UnityGlossyEnvironmentSetup(...) (Unity_GlossyEnvironmentData)0
#define dx_model(name, Output) \
    float4 Lighting##name(Output s, float3 view, UnityGI gi) { \
        dx_noted("highlights and reflections: the lighting is Lambert's"); \
        float3 light = gi.light.color * max(dot(normalize(s.Normal), gi.light.dir), 0) + gi.indirect.diffuse; \
        return float4(s.Albedo * light, s.Alpha); \
    } \
    void Lighting##name##_GI(Output s, UnityGIInput data, inout UnityGI gi) {}
dx_model(Standard, SurfaceOutputStandard) dx_model(StandardSpecular, SurfaceOutputStandardSpecular)
dx_model(BlinnPhong, SurfaceOutput)
float2 dx_placed(float2 uv, string texture) { return uv * dx_placing(texture).xy + dx_placing(texture).zw; }
static float3 dx_in_worldPos = dx_pixel_position, dx_in_worldNormal = dx_pixel_normal, dx_in_viewDir = dx_pixel_view;
static float3 dx_in_worldRefl = reflect(-dx_pixel_view, dx_pixel_normal);
static float4 dx_in_screenPos = ComputeScreenPos(dx_pixel_clip);
float3 dx_tangent_in_world(float4 tangent) { return UnityObjectToWorldDir(tangent.xyz); }
void dx_enter_tangent_space(float3 tangent) {
    dx_from_tangent = transpose(float3x3(tangent, cross(tangent, dx_pixel_normal), dx_pixel_normal));
    dx_in_viewDir = mul(dx_pixel_view, dx_from_tangent);
}
float3 dx_world_normal(float3 normal) { return mul(dx_from_tangent, normal); }
float3 dx_lit(float3 albedo, float3 normal, float occlusion) { return albedo * (dx_lambert(normal) + dx_ambient * occlusion); }
#define WorldNormalVector(data, normal) dx_world_normal(normal)
#define WorldReflectionVector(data, normal) reflect(-dx_pixel_view, WorldNormalVector(data, normal))

#define UNITY_INITIALIZE_OUTPUT(kind, name) name = (kind)0;
#define UNITY_DEFINE_INSTANCED_PROP(kind, name) kind name;
#define UNITY_ACCESS_INSTANCED_PROP(...) dx_second(__VA_ARGS__, __VA_ARGS__)
#define dx_second(first, second, ...) second
#define UNITY_OPAQUE_ALPHA(alpha) alpha = 1.0
#define UNITY_VPOS_TYPE float4
#define UNITY_POSITION(name) float4 name : SV_POSITION

// These do nothing here.
#define INTERNAL_DATA
#define CBUFFER_END
#define UNITY_VERTEX_INPUT_INSTANCE_ID
#define UNITY_INSTANCE_ID
#define UNITY_VERTEX_OUTPUT_STEREO
#define UNITY_BRANCH
#define UNITY_FLATTEN
#define UNITY_UNROLL
#define UNITY_LOOP
#define UNITY_INSTANCING_CBUFFER_END
#define UNITY_INSTANCING_CBUFFER_START(...)
#define CBUFFER_START(...)
#define UNITY_INSTANCING_BUFFER_START(...)
#define UNITY_INSTANCING_BUFFER_END(...)
#define UNITY_SETUP_INSTANCE_ID(...)
#define UNITY_TRANSFER_INSTANCE_ID(...)
#define UNITY_INITIALIZE_VERTEX_OUTPUT_STEREO(...)
#define UNITY_SETUP_STEREO_EYE_INDEX_POST_VERTEX(...)
#define UNITY_FOG_COORDS(...)
#define UNITY_TRANSFER_FOG(...)
#define UNITY_APPLY_FOG(...)
#define UNITY_APPLY_FOG_COLOR(...)
#define SHADOW_COORDS(...)
#define UNITY_SHADOW_COORDS(...)
#define LIGHTING_COORDS(...)
#define UNITY_LIGHTING_COORDS(...)
#define TRANSFER_SHADOW(...)
#define UNITY_TRANSFER_SHADOW(...)
#define UNITY_TRANSFER_LIGHTING(...)
#define TRANSFER_VERTEX_TO_FRAGMENT(...)
#define DECLARE_LIGHTMAP_OR_SH(...)
#define OUTPUT_LIGHTMAP_UV(...)
#define OUTPUT_SH(...)
