// For the checklist, whose textures are called main and noise. It has each kind of decision.
Shader "Tests/Ember"
{
    Properties
    {
        main ("Main", 2D) = "white" {}
        noise ("Noise", 2D) = "white" {}
        _Amount ("Amount", Range(0, 1)) = 0.5
        _Reach ("Reach", Float) = 3.1
        _Tint ("Tint", Color) = (0.9, 0.5, 0.2, 0.8)
    }
    SubShader { Pass {
        Blend SrcAlpha OneMinusSrcAlpha
        CGPROGRAM
        #pragma vertex vert
        #pragma fragment frag
        sampler2D main, noise;
        float4 main_ST, _Tint;
        float _Amount, _Reach;
        struct Between { float4 place : SV_POSITION; float2 uv : TEXCOORD0; float height : TEXCOORD1; };

        Between vert(appdata_base v)
        {
            Between b;
            b.height = mul(unity_ObjectToWorld, v.vertex).y;
            b.place = UnityObjectToClipPos(v.vertex * (b.height > _Reach - 2 ? 1.05 : 1));
            b.uv = TRANSFORM_TEX(v.texcoord, main);
            return b;
        }

        float4 frag(Between b) : SV_Target
        {
            clip(tex2D(noise, b.uv).r - _Amount);
            float2 uv = b.height < _Reach * _Amount ? b.uv : b.uv.yx;
            return lerp(tex2D(main, uv), _Tint, 0.1 + 0.1 * floor(_Reach * b.uv.y));
        }
        ENDCG
    } }
}
