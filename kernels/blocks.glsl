// Parts of the quantised formats that reading and writing share.

uvec4 split_bytes(uint word)
{
    return (uvec4(word) >> uvec4(0, 8, 16, 24)) & 0xff;
}

vec4 signed_bytes(uint word)
{
    return vec4(ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24);
}

// Four entries of a table of 16 signed bytes.
vec4 look_up(uvec4 table, uvec4 i)
{
    bvec4 odd = notEqual(i & 4, uvec4(0));
    uvec4 words = mix(mix(table.xxxx, table.yyyy, odd), mix(table.zzzz, table.wwww, odd),
                      greaterThanEqual(i, uvec4(8)));
    return vec4(ivec4(words << (24 - i % 4 * 8)) >> 24);
}

// -127 -104 -83 -65, -49 -35 -22 -10, 1 13 25 38, 53 69 89 113
const uvec4 IQ4_LEVELS = uvec4(0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535);
// Twice the values of E2M1: 0 1 2 3, 4 6 8 12, and their negatives.
const uvec4 FP4_LEVELS = uvec4(0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc);
