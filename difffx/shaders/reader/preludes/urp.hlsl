// The Universal Render Pipeline, on top of the built-in one's names.

#define TEXTURE2D(name) Texture2D name
#define TEXTURE2D_X TEXTURE2D
#define TEXTURE2D_FLOAT TEXTURE2D
#define TEXTURE2D_X_FLOAT TEXTURE2D
#define TEXTURE2D_ARRAY(name) Texture2DArray name
#define TEXTURE3D(name) Texture3D name
#define TEXTURECUBE(name) TextureCube name
#define SAMPLER(name) SamplerState name
#define TEXTURE2D_PARAM(image, how) Texture2D image, SamplerState how
#define TEXTURE2D_ARGS(image, how) image, how
#define SAMPLE_TEXTURE2D(image, how, uv) image.Sample(how, uv)
#define SAMPLE_TEXTURE2D_X SAMPLE_TEXTURE2D
#define SAMPLE_TEXTURE3D SAMPLE_TEXTURE2D
#define SAMPLE_TEXTURECUBE SAMPLE_TEXTURE2D
#define SAMPLE_TEXTURE2D_ARRAY(image, how, uv, layer) image.Sample(how, uv)
#define SAMPLE_TEXTURE2D_LOD(image, how, uv, level) image.SampleLevel(how, uv, level)
#define SAMPLE_TEXTURE2D_X_LOD SAMPLE_TEXTURE2D_LOD
#define SAMPLE_TEXTURECUBE_LOD SAMPLE_TEXTURE2D_LOD
#define SAMPLE_TEXTURE2D_BIAS(image, how, uv, bias) image.SampleBias(how, uv, bias)
#define SAMPLE_TEXTURE2D_GRAD(image, how, uv, x, y) image.SampleGrad(how, uv, x, y)
#define LOAD_TEXTURE2D(image, texel) dx_texel(image, texel, 0)
#define LOAD_TEXTURE2D_X LOAD_TEXTURE2D
#define ZERO_INITIALIZE UNITY_INITIALIZE_OUTPUT
#define FRONT_FACE_TYPE bool
#define FRONT_FACE_SEMANTIC SV_IsFrontFace
#define IS_FRONT_VFACE(facing, front, back) ((facing) ? (front) : (back))

static const float PI = UNITY_PI, TWO_PI = UNITY_TWO_PI, HALF_PI = UNITY_HALF_PI, FOUR_PI = UNITY_FOUR_PI;
static const float INV_PI = UNITY_INV_PI, INV_TWO_PI = UNITY_INV_TWO_PI;
static const float FLT_EPS = 5.96e-8, FLT_MIN = 1.18e-38, FLT_MAX = 3.4e38, HALF_MIN = 6.1e-5;
static float4 _TimeParameters = float4(dx_time, _SinTime.w, _CosTime.w, 0), _ScaledScreenParams = _ScreenParams;
static float4 _ScreenSize = float4(dx_screen, 1 / dx_screen);
static float4 _MainLightPosition = _WorldSpaceLightPos0, _MainLightColor = _LightColor0;
SamplerState sampler_PointClamp, sampler_LinearClamp, sampler_PointRepeat, sampler_LinearRepeat, sampler_BaseMap;
Texture2D _CameraDepthTexture, _CameraOpaqueTexture, _CameraNormalsTexture, _BaseMap;

#define TransformObjectToWorld dx_to_world
#define TransformObjectToHClip dx_to_clip
#define TransformWorldToHClip dx_world_to_clip
#define TransformWorldToView UnityWorldToViewPos
#define TransformWViewToHClip UnityViewToClipPos
#define GetWorldSpaceViewDir UnityWorldSpaceViewDir
#define GetCameraPositionWS() dx_camera
#define GetCurrentViewPosition() dx_camera
#define GetObjectToWorldMatrix() dx_object_to_world
#define GetWorldToObjectMatrix() dx_world_to_object
#define GetWorldToViewMatrix() dx_world_to_view
#define GetWorldToHClipMatrix() UNITY_MATRIX_VP
#define GetViewToHClipMatrix() dx_projection
#define GetOddNegativeScale() 1.0
#define GetScaledScreenParams() _ScreenParams
#define SafeNormalize normalize
#define NormalizeNormalPerPixel normalize
#define NormalizeNormalPerVertex normalize
#define UnpackNormalScale UnpackScaleNormal
#define SRGBToLinear dx_decoded
#define LinearToSRGB dx_encoded
float3 dx_maybe_unit(float3 way, bool unit) { return unit ? normalize(way) : way; }
float3 TransformWorldToObject(float3 world) { return mul(dx_world_to_object, float4(world, 1)); }
float3 TransformObjectToWorldDir(float3 way, bool unit = true) { return dx_maybe_unit(mul((float3x3)dx_object_to_world, way), unit); }
float3 TransformWorldToObjectDir(float3 way, bool unit = true) { return dx_maybe_unit(mul((float3x3)dx_world_to_object, way), unit); }
float3 TransformWorldToViewDir(float3 way, bool unit = false) { return dx_maybe_unit(mul((float3x3)dx_world_to_view, way), unit); }
float3 TransformWorldToHClipDir(float3 way, bool unit = false) { return dx_maybe_unit(mul((float3x3)UNITY_MATRIX_VP, way), unit); }
float3 TransformObjectToWorldNormal(float3 normal, bool unit = true) { return dx_maybe_unit(mul(normal, (float3x3)dx_world_to_object), unit); }
float3 TransformTangentToWorld(float3 way, float3x3 axes) { return mul(way, axes); }
float3 TransformWorldToTangent(float3 way, float3x3 axes) { return mul(axes, way); }
float3x3 CreateTangentToWorld(float3 normal, float3 along, float side) { return float3x3(along, side * cross(normal, along), normal); }
float3 GetWorldSpaceNormalizeViewDir(float3 world) { return normalize(dx_camera - world); }
float2 GetNormalizedScreenSpaceUV(float2 pixel) { return pixel / dx_screen; }
float PositivePow(float base, float exponent) { return pow(abs(base), exponent); }
float SampleSceneDepth(float2 uv) { return tex2D(_CameraDepthTexture, uv).r; }
float3 SampleSceneColor(float2 uv) { return tex2D(_CameraOpaqueTexture, uv); }
float3 SampleSceneNormals(float2 uv) { return tex2D(_CameraNormalsTexture, uv); }
float3 ComputeWorldSpacePosition(float2 screen, float depth, float4x4 from_clip) {
    float4 world = mul(from_clip, float4(2 * screen - 1, depth, 1));
    return world.xyz / world.w;
}

struct VertexPositionInputs { float3 positionWS, positionVS; float4 positionCS, positionNDC; };
VertexPositionInputs GetVertexPositionInputs(float3 position) {
    VertexPositionInputs all = {
        dx_to_world(position), UnityObjectToViewPos(position), dx_to_clip(position), ComputeScreenPos(dx_to_clip(position))
    };
    return all;
}
struct VertexNormalInputs { float3 tangentWS, bitangentWS, normalWS; };
VertexNormalInputs GetVertexNormalInputs(float3 normal, float4 tangent = float4(1, 0, 0, -1)) {
    float3 along = UnityObjectToWorldDir(tangent.xyz), outward = dx_normal_to_world(normal);
    VertexNormalInputs all = { along, tangent.w * cross(outward, along), outward };
    return all;
}

struct Light { float3 direction, color; float distanceAttenuation, shadowAttenuation; int layerMask; };
Light GetMainLight() { Light sun = { dx_to_light, dx_light_colour, 1, 1, 1 }; return sun; }
Light GetMainLight(float4 shadow, float3 world = 0, float4 mask = 1) { dx_unshadowed(); return GetMainLight(); }
int GetAdditionalLightsCount() { return dx_noted("further lights", 0); }
float4 TransformWorldToShadowCoord(float3 world) { return 0; }
float4 GetShadowCoord(VertexPositionInputs all) { return 0; }
float MainLightRealtimeShadow(float4 shadow) { return dx_unshadowed(); }
float3 SampleSH(float3 normal) { return dx_ambient; }
float3 LightingLambert(float3 colour, float3 to_light, float3 normal) { return colour * saturate(dot(normal, to_light)); }
float3 LightingSpecular(float3 colour, float3 to_light, float3 normal, float3 view, float4 tint, float sharpness) {
    return colour * tint.rgb * pow(saturate(dot(normal, normalize(to_light + view))), sharpness);
}
#define VertexLighting(world, normal) 0.0
#define SHADERGRAPH_SAMPLE_SCENE_DEPTH SampleSceneDepth
#define SHADERGRAPH_SAMPLE_SCENE_COLOR SampleSceneColor
#define SAMPLE_GI(...) dx_ambient
#define SAMPLE_SHADOWMASK(uv) 1.0
#define ComputeFogFactor(depth) 0.0
#define MixFog(colour, amount) (colour)

struct InputData {
    float3 positionWS; float4 positionCS; float3 normalWS, viewDirectionWS; float4 shadowCoord; float fogCoord;
    float3 vertexLighting, bakedGI; float2 normalizedScreenSpaceUV; float4 shadowMask; float3x3 tangentToWorld;
};
struct SurfaceData {
    float3 albedo, specular; float metallic, smoothness; float3 normalTS, emission;
    float occlusion, alpha, clearCoatMask, clearCoatSmoothness;
};
float4 UniversalFragmentPBR(
    InputData at, float3 albedo, float metallic, float3 specular, float smoothness, float occlusion, float3 emission, float alpha
) {
    dx_noted("highlights, reflections and shadows: the lighting is Lambert's");
    return float4(albedo * (1 - metallic) * (dx_lambert(at.normalWS) + at.bakedGI * occlusion) + emission, alpha);
}
float4 UniversalFragmentPBR(InputData at, SurfaceData s) {
    return UniversalFragmentPBR(at, s.albedo, s.metallic, s.specular, s.smoothness, s.occlusion, s.emission, s.alpha);
}
float4 UniversalFragmentBlinnPhong(InputData at, SurfaceData s) {
    return UniversalFragmentPBR(at, s.albedo, 0, s.specular, s.smoothness, 1, s.emission, s.alpha);
}
