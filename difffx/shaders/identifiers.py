"""Which names are safe to write into a shader."""

import re

_RESERVED = re.compile(
    r"""
    (bool|u?int|dword|half|fixed|float|double|min1[026](float|u?int))([1-4](x[1-4])?)?
    # HLSL's keywords, and the C++ ones that it sets aside
    |asm|auto|break|case|catch|cbuffer|centroid|char|class|column_major|compile|const|continue|default|delete|discard
    |do|else|enum|explicit|export|extern|false|for|friend|goto|groupshared|if|in|inline|inout|interface|layout|line
    |lineadj|linear|long|matrix|mutable|namespace|new|nointerpolation|noperspective|operator|out|packoffset|pass
    |point|precise|private|protected|public|register|return|row_major|sample|sampler\w*|shared|short|signed|sizeof
    |snorm|static|string|struct|switch|tbuffer|technique\d*|template|texture(\dD\w*|CUBE)?|this|throw|triangle
    |triangleadj|true|try|typedef|typename|uniform|union|unorm|unsigned|using|vector|virtual|void|volatile|while
    # the functions that an exported shader may call, and the names in its template
    |abs|atan2|ceil|clip|cos|dot|exp|floor|frac|length|lerp|log|max|min|pow|saturate|sin|smoothstep|sqrt|step|tex2D\w*
    |ddx|ddy|mul|normalize|round|sign|vert|frag|Move|Shade|Decode|Encode|SampleLinear|InLinear|Ramp|Power|Upwards
    |Attributes|Varyings|uv|position|normal|screen|input|output
    # Unity's own variables and macros
    |_Time|_SinTime|_CosTime|_ScreenParams|_ProjectionParams|_ZBufferParams|_WorldSpace\w+|(?i:unity)\w*|\w*__\w*
    # ShaderLab's keywords
    |CGPROGRAM|ENDCG|Shader|Properties|SubShader|Pass|Tags|Blend|Cull|ZWrite|Color|Float|Int|Range|Vector|Offset
    """,
    re.VERBOSE,
)


def is_free_identifier(name: str) -> bool:
    return bool(re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)) and not _RESERVED.fullmatch(name)
