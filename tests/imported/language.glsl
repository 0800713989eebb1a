// Shadertoy's form, with as much of the language as will go into one picture.
#define ROUNDS 5
#define MINUS_ONE -1.
#define e 2.7
#define TWICE(f) (2.f * (f))
precision highp float;

struct Ring { vec2 centre; float radii[2]; };
const vec3 PALETTE[3] = vec3[](vec3(1, .2, 0), vec3(0, .8, .3), vec3(.1, .3, 1));
float calls = 0.;

highp float inside(vec2, Ring);
float inside(vec2 p, Ring ring) {
    calls++;
    float d = distance(p, ring.centre);
    if (d < ring.radii[0]) return .25;
    else if (d > ring.radii[1]) return 0.;
    return 1.;
}
float inside(vec3 p) { return p.z; }

void split(in float x, out int whole, inout float rest) { whole = int(x); rest += x - float(whole); }

vec3 graded(int band) {
    vec3 colour = vec3(0);
    switch (band) {
        case -2: colour.r = .5;
        case 0: colour.g += .25; break;
        default: colour.b = 1e-1;
        case 1: return colour + .125;
    }
    return colour;
}

void mainImage(out vec4 colour, in vec2 place) {
    vec2 uv = place / iResolution.xy, p = (2. * place - iResolution.xy) / iResolution.y;
    float a = uv.x, b = uv.y, angle = .3 * iTime;
    mat2 turn = mat2(cos(angle), sin(angle), -sin(angle), cos(angle));
    mat3 wider = mat3(turn * mat2(1, 0, .2, 1));
    wider[2].xy = vec2(.1, -.2);
    p *= turn;
    p = (inverse(wider) * vec3(p, 1)).xy;

    vec3 sum = vec3(0);
    for (int i = 0; i < ROUNDS; ++i) {
        if (i % 2 == 1 && a < .3) continue;
        if (float(i) > 6.3 * b) break;
        sum += PALETTE[i % PALETTE.length()] * inside(p, Ring(vec2(i - 2, i / 2) * .31, float[2](.2, .43)));
    }
    int rounds = 0, whole;
    for (float x = 0.; x < 1.; x += .1) rounds++;  // ten in float32, and eleven in float64
    do rounds--; while (rounds > 8);
    float rest = .1;
    split(6.1 * a - 3.03, whole, rest);

    colour.rgb = .3 * sum + .5 * graded(whole) + .1 * PALETTE[int(2.9 * b)];
    colour.r += .02 * ((a) + b * 2.0 - MINUS_ONE) + .01 * float(rounds) + .05 * rest;
    colour.g += (a<b||a>-b + 1.5) ^^ (b > .71) ? .1 : .02 * calls;
    colour.b += .1 * mod(p.x, .37) * (float(b)) + .02 * TWICE(e) * inside(vec3(0, 0, atan(p.y, p.x) / 4.));
    colour.gb += .05 * vec2(lessThan(p, vec2(.113))) + .1 * texture(iChannel0, p + .1 * sign(p)).gr;
    colour.r += .1 * float((int(place.x) >> 2 & 5) == 4) + .05 * float(ivec2(place / 7.3) == ivec2(3, 2));
    colour.rgb += .05 * refract(normalize(vec3(p, -1)), vec3(0, 0, 1), .8) + .5 * fwidth(3. * a);
    colour.a = 0.;
}
