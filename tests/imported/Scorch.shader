Shader "Tests/Scorch"
{
    Properties
    {
        [MainTexture] _Picture ("Picture", 2D) = "white" {}
        _Noise ("Noise", 2D) = "gray" {}
        _Amount ("Amount (ENDCG)", Range(0, 1)) = 0.45
        [Header(The edge)] _Width ("Width", Float) = 0.12
        [HDR] _Glow ("Glow", Color) = (2, 0.7, 0.1, 0.8)
        _Drift ("Drift", Vector) = (0.1, -0.05, 0, 0)
    }
    SubShader
    {
        Tags { "Queue" = "Transparent" }
        Blend SrcAlpha OneMinusSrcAlpha
        ZWrite Off
        Pass
        {
            CGPROGRAM
            #pragma vertex vert
            #pragma fragment frag
            #pragma multi_compile_fog
            #include "UnityCG.cginc"
            // This ENDCG is a comment.
            sampler2D _Picture, _Noise;
            float4 _Picture_ST, _Noise_ST, _Noise_TexelSize, _Glow;
            float _Amount, _Width;
            half2 _Drift;
            static const float WEIGHTS[] = { 0.5, 0.3, 0.2 };

            struct v2f { float4 uv : TEXCOORD0; float4 screen : TEXCOORD1; UNITY_FOG_COORDS(2) float4 pos : SV_POSITION; };

            v2f vert (appdata_base v)
            {
                v2f o = (v2f)0;
                o.pos = mul(UNITY_MATRIX_MVP, v.vertex);
                o.uv.xy = TRANSFORM_TEX(v.texcoord, _Picture);
                o.uv.zw = TRANSFORM_TEX(v.texcoord, _Noise) + _Drift * _Time.y;
                o.screen = ComputeScreenPos(o.pos);
                UNITY_TRANSFER_FOG(o, o.pos);
                return o;
            }

            float smoothed(float2 uv, float reach = 2)
            {
                float sum = 0;
                [unroll] for (int i = 0; i < 3; i++)
                    sum += WEIGHTS[i] * tex2D(_Noise, uv + i * reach * _Noise_TexelSize.xy);
                return sum;
            }

            fixed4 frag (v2f i) : SV_Target
            {
                fixed4 colour = tex2D(_Picture, i.uv.xy);
                float left = smoothed(i.uv.zw) - _Amount;
                clip(left);
                float2x2 shear = { 1, 0.5, 0, 1 };
                float2 screen = mul(shear, i.screen.xy / i.screen.w) + (shear + shear)[0].yx * (1 / 2 + 0.1);
                float2 cut = colour.rgb;
                colour.rg = screen > 0.613 ? cut : fmod(screen, 0.33) + 0.4;
                if (left < _Width) colour = lerp(_Glow, colour, left / _Width);
                return colour;
            }
            ENDCG
        }
        Pass { Tags { "LightMode" = "ShadowCaster" } CGPROGRAM not even code ENDCG }
    }
}
