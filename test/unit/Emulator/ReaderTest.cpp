// What the PTX reader accepts, and how it refuses the rest.

#include "Harness.h"

namespace raddle::emulator::test {
namespace {

const std::string header = ".version 8.7\n.target sm_90a\n.address_size 64\n";

std::string load(const std::string &text) {
  start();
  void *module = nullptr;
  int result = call("cuModuleLoadData", &module, text.c_str());
  if (result == 0)
    call("cuModuleUnload", module);
  else
    EXPECT_EQ(result, 218);
  return result ? takeLastReport() : "";
}

TEST(Reader, ScopesHideRegistersAndLabels) {
  EXPECT_TRUE(gives({R"(
    mov.u32 r0, 1;
    { .reg .b32 r0; mov.u32 r0, 50; bra skip; trap; skip: add.u32 r1, r0, 0; }
    { bra skip; trap; skip: bra out; }
    trap;
    out: add.u32 r0, r0, r1; st.global.u32 [data], r0;)"},
                    {51}));
}

TEST(Reader, ModifiersComeInAnyOrder) {
  EXPECT_TRUE(gives({"ld.u32.v2.nc.global {r0, r1}, [data+16]; /* gap */ add.s32 r0, r0, r1;"
                     "st.u32.global [data], r0;"},
                    {9}));
}

TEST(Reader, ErrorsNameTheirLine) {
  const std::pair<const char *, const char *> cases[] = {
      {"frobnicate.b32 r, r;", "unknown instruction 'frobnicate.b32'"},
      {"add.s32.fancy r, r, r;", "unsupported modifier '.fancy'"},
      {"add r, r, r;", "lacks a type"},
      {"wgmma.mma_async.sync.aligned.m64n8k16.f32.pred.pred;", "does not take the type .pred"},
      {"add.s32 r, r;", "too few operands"},
      {"add.s32 r, r, r, r;", "too many operands"},
      {"add.s32 1, r, r;", "needs a register as its destination"},
      {"add.s64 r, r, r;", "32-bit register where it needs 64"},
      {"add.s32 r, r, p;", "predicate where it needs a number"},
      {"add.s32 r, r, x;", "'x' is not declared"},
      {"add.s32 r, r, 0xZ;", "'0xZ' is not a number"},
      {"@r ret;", "a guard must be a predicate"},
      {"bra nowhere;", "no label 'nowhere'"},
      {"here: here: ret;", "'here' is declared twice"},
      {"ld.global.v2.b32 {r}, [r];", "needs a vector of 2"},
      {"mov.b32 r, r ret;", "expected ';', found 'ret'"},
      {"setmaxnreg.inc.sync.aligned.u32 100;", "multiple of 8"},
      {".shared .b8 big[50000]; mov.u32 r, big; }", "more than 48 KB"},
      {"/* open", "comment never ends"}};
  for (auto [line, message] : cases) {
    std::string error = load(header + ".entry k() { .reg .b32 r; .reg .pred p;\n" + line + "\n}");
    EXPECT_TRUE(contains(error, "PTX line 5: ")) << line;
    EXPECT_TRUE(contains(error, message));
  }
}

TEST(Reader, RefusesWhatTheDeviceCannotRun) {
  EXPECT_TRUE(contains(load(""), "expected '.version'"));
  EXPECT_TRUE(contains(load(".version 8.7\n.target sm_100a"), "cannot run 'sm_100a'"));
  EXPECT_TRUE(contains(load(header + ".entry k() .reqntid 64, 64 {}"), "larger than any block"));
  EXPECT_TRUE(contains(
      load(".version 8.7 .target sm_90 .address_size 64 .entry k() { wgmma.fence.sync.aligned; }"),
      "needs .target sm_90a"));
}

TEST(Reader, FunctionsMayFollowTheirCallsAndBeCalledUnderAGuard) {
  // Odd lanes call, and those below 4 return early. Both bodies have an r0 and a label `out`.
  EXPECT_TRUE(gives({R"(
      and.b32 r0, tid, 1; setp.ne.u32 p0, r0, 0;
      { .param .b32 in; .param .b32 result;
        st.param.b32 [in], tid; st.param.b32 [result], 100;
        @p0 call (result), square, (in);
        ld.param.b32 r1, [result]; }
      out: add.u32 r0, r0, r1; st.global.u32 [own], r0;
    }
    .func (.param .b32 y) square(.param .b32 x) {
      .reg .b32 r0; .reg .pred small;
      ld.param.b32 r0, [x]; st.param.b32 [y], 0; setp.lt.u32 small, r0, 4;
      @small ret;
      bra out; trap;
      out: mul.lo.u32 r0, r0, r0; st.param.b32 [y], r0;)"},
                    {100, 1, 100, 1, 100, 26, 100, 50}));
}

TEST(Reader, AFunctionHasOneCopyOfItsSharedVariables) {
  EXPECT_TRUE(gives({R"(
      { .param .b32 a; .param .b32 b; call (a), where; call (b), where;
        ld.param.b32 r0, [a]; ld.param.b32 r1, [b]; }
      sub.u32 r0, r0, r1; st.global.u32 [own], r0;
    }
    .func (.param .b32 address) where {
      .shared .b32 word; .reg .b32 r; mov.u32 r, word; st.param.b32 [address], r;)"},
                    {0, 0}));
}

TEST(Reader, RefusedCallsNameTheirLine) {
  const std::pair<const char *, const char *> cases[] = {
      {".func f() { call g; } .func g() { call f; }", "'f' is recursive"},
      {".func f(.param .b32 a) {} .entry k() { call f; }", "does not match the parameters"},
      {".entry k() { call malloc; }", "'malloc' is neither defined nor emulated"},
      {".entry k() { call vprintf; }", "too few operands"},
      {".entry k() { .reg .b64 d; call d, (), kind; }", "through a pointer"},
      {".entry k() { .reg .b32 r; call f, (r); }", "must be a .param variable"},
      {".entry k() { .reg .b32 r; call f; } .func f() { mov.b32 r, 0; }", "'r' is not declared"},
      {".func f(.reg .b32 r) {}", "parameters in registers"},
      {".func f() {} .func f() {}", "'f' is defined twice"},
      {".func unused() { frobnicate; }", "unknown instruction"}};
  for (auto [line, message] : cases) {
    std::string error = load(header + line);
    EXPECT_TRUE(contains(error, "PTX line 4: ")) << line;
    EXPECT_TRUE(contains(error, message));
  }
}

TEST(Reader, CallsThatMultiplyAreRefused) {
  std::string text = header + ".func f0() {}";
  for (int level = 0; level < 40; ++level) {
    std::string call = "call f" + std::to_string(level) + ";";
    text += ".func f" + std::to_string(level + 1) + "() {" + call + call + "}";
  }
  EXPECT_TRUE(contains(load(text), "too large"));
}

TEST(Reader, ClocksAdvance) {
  EXPECT_TRUE(gives({R"(
    mov.u64 d0, %globaltimer;
    wait: mov.u64 d1, %globaltimer; sub.u64 d1, d1, d0; setp.lt.u64 p0, d1, 100; @p0 bra wait;
    st.global.u32 [own], 7;)"},
                    {7}));
}

TEST(Reader, SurvivesDamagedText) {
  const std::string text = header + R"(
    .const .align 4 .u32 table[2][2] = {{1, 2}, {3, -4}};
    .extern .shared .align 16 .b8 pool[];
    .global .attribute(.managed) .u64 pointer = generic(table)+4;
    .func (.param .b32 y) f(.param .b32 x) { { st.param.b32 [y], 1; } ret; }
    .visible .entry k(.param .u64 .ptr .global .align 1 a) .maxntid 128, 1, 1 .maxnreg 64 {
      .local .align 8 .b8 frame[16];
      .reg .b32 %r<4>; .reg .b64 %d<2>; .reg .pred %p;
      .loc 1 2 3
      .pragma "nounroll";
      ways: .branchtargets top, end;
      top: ld.param.u64 %d0, [a]; elect.sync %r0|%p, -1; mov.b64 {%r0, %r1}, %d0;
      { .param .b32 x; @%p call.uni (x), f, (x); }
      @!%p brx.idx %r0, ways;
      cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d0, {%r0}], [pool+16];
      wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0,%r1,%r2,%r3}, %d0, %d1, 1, 1, 1, 0, 0;
      end: mul.f32 %r0, 1.5e-3, 0f3F800000;
    }
    .file 1 "a.py"
    .section .debug_info { .b8 1 }
  )";
  ASSERT_EQ(load(text), "");
  for (size_t at = 0; at < text.size(); ++at) {
    for (const std::string &damaged : {text.substr(0, at), std::string(text).erase(at, 1)}) {
      std::string error = load(damaged);
      EXPECT_TRUE(error.empty() || error.starts_with("PTX line ")) << error;
    }
  }
}

TEST(Reader, ModuleDataIsInitialised) {
  start();
  std::string text = header + R"(
    .const .align 4 .b8 bytes[8] = {1, 2};
    .global .f32 scale = 1.5;
    .entry k(.param .u64 out) {
      .reg .b32 r<3>; .reg .b64 d;
      ld.param.u64 d, [out]; ld.const.v2.u32 {r0, r1}, [bytes]; ld.global.f32 r2, [scale];
      st.global.v4.u32 [d], {r0, r1, r2, 7};
    })";
  void *module = nullptr, *function = nullptr;
  uint64_t out = 0;
  void *argument = &out;
  LaunchConfig config;
  Words found(4);
  ASSERT_EQ(call("cuModuleLoadData", &module, text.c_str()), 0);
  ASSERT_EQ(call("cuModuleGetFunction", &function, module, "k"), 0);
  ASSERT_EQ(call("cuMemAlloc_v2", &out, size_t{16}), 0);
  ASSERT_EQ(call("cuLaunchKernelEx", &config, function, &argument, nullptr), 0);
  ASSERT_EQ(call("cuMemcpyDtoH_v2", found.data(), out, size_t{16}), 0);
  EXPECT_EQ(found, (Words{0x201, 0, 0x3fc00000, 7}));
}

} // namespace
} // namespace raddle::emulator::test
