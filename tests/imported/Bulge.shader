Shader "Tests/Bulge"
{
    Properties
    {
        _BaseMap ("Base", 2D) = "white" {}
        _Mask ("Mask", 2D) = "white" {}
        _Height ("Height", Range(-2, 2)) = 0.4
        _Swell ("Swell", Range(0, 0.5)) = 0.15
        _Rim ("Rim", Color) = (0.2, 0.7, 1, 1)
    }
    SubShader
    {
        Tags { "RenderPipeline" = "UniversalPipeline" }
        HLSLINCLUDE
        #include "Packages/com.unity.render-pipelines.universal/ShaderLibrary/Core.hlsl"
        CBUFFER_START(UnityPerMaterial)
            float4 _BaseMap_ST, _Rim;
            float _Height, _Swell;
        CBUFFER_END
        ENDHLSL
        Pass
        {
            Name "Forward"
            Cull Off
            HLSLPROGRAM
            #pragma vertex Vertex
            #pragma fragment Fragment
            TEXTURE2D(_BaseMap); SAMPLER(sampler_BaseMap);
            TEXTURE2D(_Mask); SAMPLER(sampler_Mask);
            struct Attributes { float4 place : POSITION; float3 outward : NORMAL; float2 uv : TEXCOORD0; };
            struct Varyings { float4 clipped : SV_POSITION; float2 uv : TEXCOORD0; float3 world : TEXCOORD1; float4 normal : TEXCOORD2; };

            Varyings Vertex(Attributes a)
            {
                Varyings v;
                float wave = sin(9 * a.uv.y + _Time.y);
                v.world = TransformObjectToWorld(a.place.xyz);
                v.normal = float4(TransformObjectToWorldNormal(a.outward), wave);
                if (v.world.y > _Height - 1.013) v.world += _Swell * wave * v.normal.xyz;
                v.clipped = mul(UNITY_MATRIX_VP, float4(v.world, 1));
                v.clipped.x += 0.02 * v.clipped.w;
                v.uv = TRANSFORM_TEX(a.uv, _BaseMap);
                return v;
            }

            half4 Fragment(Varyings v) : SV_Target
            {
                if (v.world.y + SAMPLE_TEXTURE2D(_Mask, sampler_Mask, v.uv).r > _Height + 0.5) discard;
                float facing = abs(dot(normalize(v.normal.xyz), normalize(_WorldSpaceCameraPos - v.world)));
                return SAMPLE_TEXTURE2D(_BaseMap, sampler_BaseMap, v.uv) * (0.8 + 0.2 * v.normal.w) + _Rim * pow(1 - facing, 2.5);
            }
            ENDHLSL
        }
    }
}
