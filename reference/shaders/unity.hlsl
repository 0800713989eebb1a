// As much of Unity's includes as plain shaders need. The matrices come in as rows.
#define fixed float
#define fixed2 float2
#define fixed3 float3
#define fixed4 float4
float4 _M0, _M1, _M2, _M3, _W0, _W1, _W2, _W3, _V0, _V1, _V2, _V3, _P0, _P1, _P2, _P3, _Time, _ScreenParams;
float3 _WorldSpaceCameraPos;
#define unity_ObjectToWorld float4x4(_M0, _M1, _M2, _M3)
#define unity_WorldToObject float4x4(_W0, _W1, _W2, _W3)
#define UNITY_MATRIX_V float4x4(_V0, _V1, _V2, _V3)
#define UNITY_MATRIX_P float4x4(_P0, _P1, _P2, _P3)
#define UNITY_MATRIX_VP mul(UNITY_MATRIX_P, UNITY_MATRIX_V)
#define UNITY_MATRIX_MV mul(UNITY_MATRIX_V, unity_ObjectToWorld)
#define UNITY_MATRIX_MVP mul(UNITY_MATRIX_P, UNITY_MATRIX_MV)
#define UNITY_MATRIX_IT_MV transpose(mul(unity_WorldToObject, transpose(UNITY_MATRIX_V)))
#define _SinTime sin(_Time.y / float4(8, 4, 2, 1))
#define _CosTime cos(_Time.y / float4(8, 4, 2, 1))
#define TRANSFORM_TEX(uv, name) ((uv).xy * name##_ST.xy + name##_ST.zw)
#define UNITY_FOG_COORDS(slot)
#define UNITY_TRANSFER_FOG(output, position)
#define UNITY_APPLY_FOG(amount, colour)
#define CBUFFER_START(name)
#define CBUFFER_END
#define TEXTURE2D(name) sampler2D name
#define SAMPLER(name) static float name
#define SAMPLE_TEXTURE2D(name, how, uv) tex2D(name, uv)
#define TransformObjectToHClip UnityObjectToClipPos
#define TransformObjectToWorldNormal UnityObjectToWorldNormal
#define TransformObjectToWorld(p) mul(unity_ObjectToWorld, float4(p, 1)).xyz
struct appdata_base { float4 vertex : POSITION; float3 normal : NORMAL; float4 texcoord : TEXCOORD0; };
float4 UnityObjectToClipPos(float3 p) { return mul(UNITY_MATRIX_MVP, float4(p, 1)); }
float4 UnityObjectToClipPos(float4 p) { return UnityObjectToClipPos(p.xyz); }
float3 UnityObjectToWorldNormal(float3 n) { return normalize(mul(transpose(unity_WorldToObject), float4(n, 0)).xyz); }
float3 WorldSpaceViewDir(float4 p) { return _WorldSpaceCameraPos - mul(unity_ObjectToWorld, p).xyz; }
float4 ComputeScreenPos(float4 p) { return float4(p.x / 2 + p.w / 2, p.y / 2 + p.w / 2, p.z, p.w); }
