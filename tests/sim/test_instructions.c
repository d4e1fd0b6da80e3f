// One line of PTX at a time, on the values where its definition in the ISA is easiest to get wrong.
#include "harness.h"

#include <string.h>

// The sources are a, b and c; with h appended they have 16 bits, and with w 64. The result is in
// d, dh, dw or the predicate p, which all start as zero. The predicate q starts true.
typedef struct Example {
    const char *ptx;
    uint64_t a, b, c, expected;
} Example;

#define ONE 0x3f800000
#define QUIET_NAN 0x7fffffff
#define TOP_BIT (UINT64_C(1) << 63)

static const Example integers[] = {
    {"add.s16 dh, ah, bh", 0xffff, 2, 0, 1},
    {"add.s64 dw, aw, bw", 0xffffffff, 1, 0, 0x100000000},
    {"add.sat.s32 d, a, b", 0x7fffffff, 1, 0, 0x7fffffff},
    {"sub.sat.s32 d, a, b", 0x80000000, 1, 0, 0x80000000},
    {"sub.s64 dw, aw, bw", 0, 1, 0, UINT64_MAX},
    {"add.s16x2 d, a, b", 0x0001ffff, 0x00010001, 0, 0x00020000},
    {"min.s16x2 d, a, b", 0x80000005, 0x00010003, 0, 0x80000003},
    {"max.u16x2 d, a, b", 0x80000005, 0x00010003, 0, 0x80000005},
    {"min.relu.s16x2 d, a, b", 0x80000005, 0x00010003, 0, 3},
    {"max.relu.s32 d, a, b", -4, -5, 0, 0},
    {"mul.hi.s32 d, a, b", -2, 3, 0, 0xffffffff},
    {"mul.hi.u32 d, a, b", -2, 3, 0, 2},
    {"mul.hi.u64 dw, aw, bw", UINT64_MAX, 3, 0, 2},
    {"mul.hi.s64 dw, aw, bw", UINT64_MAX, 3, 0, UINT64_MAX},
    {"mul.wide.s16 d, ah, bh", -2, 3, 0, 0xfffffffa},
    {"mul.wide.u32 dw, a, b", -1, 2, 0, 0x1fffffffe},
    {"mad.wide.s32 dw, a, b, cw", -1, 2, 0x100000000, 0xfffffffe},
    {"mad.hi.u32 d, a, b, c", 0x80000000, 4, 5, 7},
    {"mul24.hi.u32 d, a, b", 0xff800000, 0x200, 0, 0x10000},
    {"sad.s32 d, a, b, c", -3, 4, 10, 17},
    {"div.s32 d, a, b", -7, 2, 0, 0xfffffffd},
    {"rem.s32 d, a, b", -7, 2, 0, 0xffffffff},
    {"div.u32 d, a, b", -7, 2, 0, 0x7ffffffc},
    {"div.s64 dw, aw, bw", TOP_BIT, UINT64_MAX, 0, TOP_BIT},
    {"div.u32 d, a, b", 7, 0, 0, 0xffffffff},
    {"abs.s16 dh, ah", 0xfffb, 0, 0, 5},
    {"neg.s32 d, a", 5, 0, 0, 0xfffffffb},
    {"min.u32 d, a, b", -1, 1, 0, 1},
    {"max.s64 dw, aw, bw", UINT64_MAX, 1, 0, 1},
    {"dp4a.s32.u32 d, a, b, c", 0x01ff02fe, 0xff010203, 10, 262},
    {"dp2a.hi.u32.s32 d, a, b, c", 0x00020003, 0xff040000, 1, 11},
    {"setp.lt.s16 p, ah, bh", 0x8000, 1, 0, 1},
    {"setp.lo.u16 p, ah, bh", 0x8000, 1, 0, 0},
    {"setp.eq.b16 p, ah, -1", 0xffff, 0, 0, 1},
    {"setp.gt.u64 p, aw, bw", TOP_BIT, 1, 0, 1},
    {"setp.eq.and.s32 p, a, b, !q", 1, 1, 0, 0},
    {"setp.eq.xor.s32 q|p, a, b, q", 1, 1, 0, 1},
    {"set.lt.f32.s32 d, a, b", -1, 0, 0, ONE},
    {"selp.b64 dw, aw, bw, q", TOP_BIT, 1, 0, TOP_BIT},
    {"selp.s16 dh, 5, -2, p", 0, 0, 0, 0xfffe},
};

static const Example bit_operations[] = {
    {"mov.b32 d, {ah, bh}", 0x1111, 0x2222, 0, 0x22221111},
    {"mov.b32 {_, dh}, a", 0x12345678, 0, 0, 0x1234},
    {"mov.b64 dw, {ah, bh, ch, ah}", 1, 2, 3, 0x0001000300020001},
    {"{ .reg .b32 a; mov.b64 {a, d}, aw; }", 0x500000006, 0, 0, 5},
    {"{ .reg .b8 x<4>; mov.b32 {x0, x1, x2, x3}, a; mov.b16 dh, {x3, x1}; }", 0x44332211, 0, 0,
     0x2244},
    {"mov.pred p, -1", 0, 0, 0, 1},
    {"not.pred p, q", 0, 0, 0, 0},
    {"mov.b32 d, 0b101", 0, 0, 0, 5},
    {"mov.b32 d, 017U", 0, 0, 0, 15},
    {"mov.f32 d, -1.5e-1", 0, 0, 0, 0xbe19999a},
    {"mov.f64 dw, 0d3FF0000000000001", 0, 0, 0, 0x3ff0000000000001},
    {"cnot.b32 d, a", 0, 0, 0, 1},
    {"lop3.b32 d, a, b, c, 0x6a", 0xf0f0, 0xcccc, 0xaaaa, 0x6a6a},
    {"shl.b32 d, a, b", 1, 32, 0, 0},
    {"shl.b64 dw, aw, b", 1, 63, 0, TOP_BIT},
    {"shr.s32 d, a, b", 0x80000000, 40, 0, 0xffffffff},
    {"shr.s16 dh, ah, b", 0x8000, 4, 0, 0xf800},
    {"shl.b16 ah, ah, 8; shr.u16 dh, ah, 8", 0x1234, 0, 0, 0x34},
    {"shr.u64 dw, aw, b", TOP_BIT, 64, 0, 0},
    {"shf.l.wrap.b32 d, a, b, c", 0xf0000000, 1, 36, 0x1f},
    {"shf.r.clamp.b32 d, a, b, c", 7, 9, 36, 9},
    {"prmt.b32 d, a, b, c", 0x83828180, 0x07060504, 0xc871, 0x00ff0781},
    {"prmt.b32.f4e d, a, b, c", 0x03020100, 0x07060504, 7, 0x06050403},
    {"prmt.b32.b4e d, a, b, c", 0x03020100, 0x07060504, 1, 0x06070001},
    {"prmt.b32.rc8 d, a, b, c", 0x03020100, 0x07060504, 2, 0x02020202},
    {"prmt.b32.ecl d, a, b, c", 0x03020100, 0x07060504, 1, 0x03020101},
    {"prmt.b32.ecr d, a, b, c", 0x03020100, 0x07060504, 2, 0x02020100},
    {"prmt.b32.rc16 d, a, b, c", 0x03020100, 0x07060504, 1, 0x03020302},
    {"bfe.s32 d, a, b, c", 0x80, 4, 4, 0xfffffff8},
    {"bfe.s32 d, a, b, c", 0x80000000, 30, 8, 0xfffffffe},
    {"bfe.s32 d, a, b, c", -1, 3, 0, 0},
    {"bfe.u64 dw, aw, b, c", TOP_BIT, 60, 200, 8},
    {"bfi.b32 d, a, b, c, 8", 0xfab, 0x11111111, 28, 0xb1111111},
    {"szext.wrap.s32 d, a, b", 0x18, 36, 0, 0xfffffff8},
    {"szext.clamp.u32 d, a, b", 0x80000018, 36, 0, 0x80000018},
    {"bmsk.clamp.b32 d, a, b", 4, 40, 0, 0xfffffff0},
    {"popc.b64 d, aw", TOP_BIT | 3, 0, 0, 3},
    {"clz.b32 d, a", 0, 0, 0, 32},
    {"clz.b64 d, aw", 2, 0, 0, 62},
    {"brev.b32 d, a", 6, 0, 0, 0x60000000},
    {"bfind.s32 d, a", 0xffffff0f, 0, 0, 7},
    {"bfind.shiftamt.u32 d, a", 0x10, 0, 0, 27},
};

static const Example floats[] = {
    {"add.f32 d, a, b", ONE, 0x33800000, 0, ONE},
    {"add.rp.f32 d, a, b", ONE, 1, 0, ONE + 1},
    {"sub.rz.f32 d, a, b", ONE, 1, 0, ONE - 1},
    {"sub.rm.f32 d, a, b", ONE, ONE, 0, 0x80000000},
    {"add.f32 d, a, b", 0x7f800000, 0xff800000, 0, QUIET_NAN},
    {"add.ftz.f32 d, a, b", 0x00400000, 0x00400000, 0, 0},
    {"mul.ftz.f32 d, a, b", 0x80800000, 0x3f000000, 0, 0x80000000},
    {"mul.rz.f32 d, a, b", 0x7f000000, 0x7f000000, 0, 0x7f7fffff},
    {"add.sat.f32 d, a, b", QUIET_NAN, ONE, 0, 0},
    {"add.rp.f64 dw, aw, bw", 0x3ff0000000000000, 1, 0, 0x3ff0000000000001},
    {"mul.f32x2 dw, aw, bw", 0x400000003f800000, 0x4040000040800000, 0, 0x40c0000040800000},
    {"add.f32.f16 d, ah, b", 0x3c00, ONE, 0, 0x40000000},
    // The products are ties that a tiny addend breaks; rounding through a double would not.
    {"fma.rn.f32 d, a, b, c", 0x3f800800, 0x3f800800, 1, 0x3f801001},
    {"fma.rn.ftz.f32 d, a, b, c", 0x3f800800, 0x3f800800, 0x00800000, 0x3f801001},
    {"fma.rn.bf16 dh, ah, bh, ch", 0x3f88, 0x3f88, 0x0080, 0x3f91},
    {"fma.rm.f32 d, a, b, c", ONE, ONE, 0x80000001, ONE - 1},
    {"fma.rn.relu.f16x2 d, a, b, c", 0x4000c000, 0x42004200, 0x3c003c00, 0x47000000},
    {"sub.f16x2 d, a, b", 0x64076400, 0x64086408, 0, 0xbc00c800},
    {"mul.f16 dh, ah, bh", 0x0003, 0x3800, 0, 0x0002},
    {"mul.bf16x2 d, a, b", 0x00400001, 0x7e807e80, 0, 0x3f003c00},
    {"add.f16 dh, ah, bh", 0x7bff, 0x4c00, 0, 0x7c00},
    {"div.rn.f32 d, a, b", ONE, 0x40400000, 0, 0x3eaaaaab},
    {"div.rz.f32 d, a, b", ONE, 0x40400000, 0, 0x3eaaaaaa},
    {"div.full.f32 d, a, b", 0x7f000000, 0x7f000000, 0, ONE},
    {"div.approx.f32 d, a, b", 0x7f000000, 0x7f000000, 0, 0},
    {"neg.bf16x2 d, a", 0x3f800000, 0, 0, 0xbf808000},
    {"abs.f16 dh, ah", 0x8001, 0, 0, 1},
    {"min.f32 d, a, b", 0, 0x80000000, 0, 0x80000000},
    {"max.f32 d, a, b", 0x80000000, 0, 0, 0},
    {"max.f32 d, a, b", QUIET_NAN, ONE, 0, ONE},
    {"max.NaN.f32 d, a, b", ONE, 0xffc00000, 0, QUIET_NAN},
    {"max.f32 d, a, b, c", 0, QUIET_NAN, ONE, ONE},
    {"max.abs.f32 d, a, b, c", 0xc0000000, 0, ONE, 0x40000000},
    {"min.xorsign.abs.f32 d, a, b", 0xc0000000, ONE, 0, 0xbf800000},
    {"min.NaN.f16x2 d, a, b", 0x7e003c00, 0x3c00c000, 0, 0x7fffc000},
    {"copysign.f32 d, a, b", 0x80000000, ONE, 0, 0xbf800000},
    {"rcp.approx.ftz.f32 d, a", 0x80000001, 0, 0, 0xff800000},
    {"sqrt.rp.f32 d, a", 0x40000000, 0, 0, 0x3fb504f4},
    {"rsqrt.approx.f32 d, a", 0x40800000, 0, 0, 0x3f000000},
    {"ex2.approx.f32 d, a", 0xc3000000, 0, 0, 0x00200000},
    {"ex2.approx.ftz.f32 d, a", 0xc3000000, 0, 0, 0},
    {"ex2.approx.f16x2 d, a", 0xfc004200, 0, 0, 0x00004800},
    {"lg2.approx.f32 d, a", 0x41000000, 0, 0, 0x40400000},
    {"sin.approx.f32 d, a", 0x3fc90fdb, 0, 0, ONE},
    {"cos.approx.f32 d, a", 0x40490fdb, 0, 0, 0xbf800000},
    {"tanh.approx.f32 d, a", 0xff800000, 0, 0, 0xbf800000},
    {"testp.subnormal.f32 p, a", 1, 0, 0, 1},
    {"testp.normal.f32 p, a", 0, 0, 0, 1},
    {"testp.finite.f64 p, aw", 0x7ff0000000000000, 0, 0, 0},
    {"setp.ne.f32 p, a, b", QUIET_NAN, ONE, 0, 0},
    {"setp.neu.f32 p, a, b", QUIET_NAN, ONE, 0, 1},
    {"setp.eq.ftz.f32 p, a, b", 1, 0x80000000, 0, 1},
    {"setp.gt.bf16 p, ah, bh", 0x3f80, 0xc000, 0, 1},
    {"setp.lt.f16x2 q|p, a, b", 0x3c004000, 0x40003c00, 0, 1},
    {"set.eq.u32.f16x2 d, a, b", 0x3c004000, 0x3c003c00, 0, 0xffff0000},
};

static const Example conversions[] = {
    {"cvt.s32.s8 d, a", 0x180, 0, 0, 0xffffff80},
    {"cvt.u64.s32 dw, a", -1, 0, 0, UINT64_MAX},
    {"cvt.s8.u32 dh, a", 0x1ff, 0, 0, 0xffff},
    {"cvt.sat.u8.s32 d, a", -5, 0, 0, 0},
    {"cvt.sat.s16.u32 dh, a", -5, 0, 0, 0x7fff},
    {"cvt.pack.sat.s16.s32 d, a, b", 70000, -70000, 0, 0x7fff8000},
    {"cvt.pack.sat.u4.s32.b32 d, a, b, c", 20, 3, 0xff123456, 0x123456f3},
    {"cvt.rni.s32.f32 d, a", 0x40200000, 0, 0, 2},
    {"cvt.rmi.s32.f32 d, a", 0x80000001, 0, 0, 0xffffffff},
    {"cvt.rpi.ftz.s32.f32 d, a", 1, 0, 0, 0},
    {"cvt.rzi.u32.f32 d, a", 0xc0000000, 0, 0, 0},
    {"cvt.rzi.s8.f32 dh, a", 0xff800000, 0, 0, 0xff80},
    {"cvt.rzi.s32.f32 d, a", QUIET_NAN, 0, 0, 0},
    {"cvt.rzi.s64.f32 dw, a", QUIET_NAN, 0, 0, TOP_BIT},
    {"cvt.rzi.u64.f64 dw, aw", 0x43e0000000000000, 0, 0, TOP_BIT},
    {"cvt.rni.f32.f32 d, a", 0xbf000000, 0, 0, 0x80000000},
    {"cvt.rn.f32.s32 d, a", 0x1000001, 0, 0, 0x4b800000},
    {"cvt.rn.f32.u64 d, aw", 0x8000008000000001, 0, 0, 0x5f000001},
    {"cvt.rm.f64.s64 dw, aw", -0x20000000000001, 0, 0, 0xc340000000000001},
    {"cvt.rn.f64.u64 dw, aw", UINT64_MAX, 0, 0, 0x43f0000000000000},
    {"cvt.rn.f16.s8 dh, ah", 0xfe, 0, 0, 0xc000},
    {"cvt.rn.f16.f32 dh, a", 0x477ff000, 0, 0, 0x7c00},
    {"cvt.rz.f16.f32 dh, a", 0x7f000000, 0, 0, 0x7bff},
    {"cvt.rm.f16.f32 dh, a", 0x80000001, 0, 0, 0x8001},
    {"cvt.rn.f16.f32 dh, a", 0x33000001, 0, 0, 1},
    {"cvt.rn.ftz.f16.f32 dh, a", 0x33800000, 0, 0, 1},
    {"cvt.rn.satfinite.f16.f32 dh, a", 0xff800000, 0, 0, 0xfbff},
    {"cvt.rn.f16.f64 dh, aw", 0x3ff0020000000001, 0, 0, 0x3c01},
    {"cvt.rn.bf16x2.f32 d, a, b", 0x3f808000, 0x3f818000, 0, 0x3f803f82},
    {"cvt.rn.relu.f16x2.f32 d, a, b", 0xffc00000, 0xbf800000, 0, 0x7fff0000},
    {"cvt.f32.bf16 d, ah", 0x8001, 0, 0, 0x80010000},
    {"cvt.f64.f16 dw, ah", 0x0001, 0, 0, 0x3e70000000000000},
    {"cvt.rn.bf16.f16 dh, ah", 0x3c0c, 0, 0, 0x3f82},
    {"cvt.sat.f32.f32 d, a", 0x40000000, 0, 0, ONE},
    {"cvt.rna.tf32.f32 d, a", 0x3f801000, 0, 0, 0x3f802000},
    {"cvt.rn.tf32.f32 d, a", 0x3f801000, 0, 0, ONE},
    {"cvt.rn.satfinite.e4m3x2.f16x2 dh, a", 0x7c00bc00, 0, 0, 0x7eb8},
    {"cvt.rp.satfinite.ue8m0x2.bf16x2 dh, a", 0x3f817f80, 0, 0, 0x80fe},
};

static void check_examples(const Example *examples, size_t count) {
    static const char before[] =
        ".reg .b64 aw, bw, cw, dw; .reg .b32 a, b, c, d; .reg .b16 ah, bh, ch, dh; .reg .pred p, q;"
        "ld.global.v2.b64 {aw, bw}, [%in]; ld.global.b64 cw, [%in+16];"
        "cvt.u32.u64 a, aw; cvt.u32.u64 b, bw; cvt.u32.u64 c, cw;"
        "cvt.u16.u64 ah, aw; cvt.u16.u64 bh, bw; cvt.u16.u64 ch, cw;"
        "mov.b64 dw, 0; mov.b32 d, 0; mov.b16 dh, 0; mov.pred p, 0; mov.pred q, 1;";
    static const char after[] = "cvt.u64.u32 aw, d; cvt.u64.u16 bw, dh; selp.b64 cw, 1, 0, p;"
                                "or.b64 dw, dw, aw; or.b64 dw, dw, bw; or.b64 dw, dw, cw;"
                                "st.global.b64 [%my_out], dw;";
    static Trial trial;
    for (const Example *example = examples; example < examples + count; example++) {
        const char *end = example->ptx[0] == '{' ? "" : ";";
        trial = (Trial){arena_printf(&test_arena, "%s\n%s%s\n%s", before, example->ptx, end, after),
                        "sm_100a"};
        memcpy(trial.in, (uint64_t[]){example->a, example->b, example->c}, 24);
        trial_pass(&trial);
        for (int lane = 0; lane < 32; lane++) {
            unsigned long long got = trial.out[lane][0] | (uint64_t)trial.out[lane][1] << 32;
            if (got != example->expected)
                fail_msg("%s gives %llx, not %llx", example->ptx, got,
                         (unsigned long long)example->expected);
        }
    }
}

#define TABLE_TEST(table)                                                                          \
    static void test_##table(void **state) {                                                       \
        (void)state;                                                                               \
        check_examples(table, COUNT_OF(table));                                                    \
    }

TABLE_TEST(integers)
TABLE_TEST(bit_operations)
TABLE_TEST(floats)
TABLE_TEST(conversions)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(test_integers), TEST(test_bit_operations),
                                       TEST(test_floats), TEST(test_conversions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
