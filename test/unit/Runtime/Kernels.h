// Small kernels that show how they were launched, and helpers that the runtime's tests share.

#ifndef RADDLE_TEST_RUNTIME_KERNELS_H
#define RADDLE_TEST_RUNTIME_KERNELS_H

#include "raddle/Runtime/Function.h"

#include <gtest/gtest.h>

namespace raddle::runtime {

using bundle::dynamicExtent;
using bundle::ElementType;
using bundle::Expr;
using bundle::Parameter;

inline constexpr const char *kernels = R"(
.version 8.0
.target sm_90
.address_size 64
.extern .shared .align 128 .b8 dynamic[];

// out = {wide, narrow, blocks along x, y and z, blocks a cluster, threads}, from one thread.
.visible .entry record(.param .u64 out, .param .u32 narrow, .param .u64 wide) {
  .reg .pred %p;
  .reg .b32 %r, %s;
  .reg .b64 %out, %d;
  mov.u32 %r, %tid.x;
  mov.u32 %s, %ctaid.x; or.b32 %r, %r, %s;
  mov.u32 %s, %ctaid.y; or.b32 %r, %r, %s;
  mov.u32 %s, %ctaid.z; or.b32 %r, %r, %s;
  setp.ne.u32 %p, %r, 0;
  @%p ret;
  ld.param.u64 %out, [out];
  ld.param.u64 %d, [wide]; st.global.u64 [%out], %d;
  ld.param.u32 %r, [narrow]; cvt.s64.s32 %d, %r; st.global.u64 [%out+8], %d;
  mov.u32 %r, %nctaid.x; cvt.u64.u32 %d, %r; st.global.u64 [%out+16], %d;
  mov.u32 %r, %nctaid.y; cvt.u64.u32 %d, %r; st.global.u64 [%out+24], %d;
  mov.u32 %r, %nctaid.z; cvt.u64.u32 %d, %r; st.global.u64 [%out+32], %d;
  mov.u32 %r, %cluster_nctaid.x; cvt.u64.u32 %d, %r; st.global.u64 [%out+40], %d;
  mov.u32 %r, %ntid.x; cvt.u64.u32 %d, %r; st.global.u64 [%out+48], %d;
  ret;
}

// Copies 8 bytes by way of shared memory at `offset`. One thread.
.visible .entry relay(.param .u64 to, .param .u64 from, .param .u32 offset) {
  .reg .b32 %at, %base;
  .reg .b64 %pointer, %d;
  ld.param.u32 %at, [offset];
  mov.u32 %base, dynamic;
  add.u32 %at, %at, %base;
  ld.param.u64 %pointer, [from];
  ld.global.u64 %d, [%pointer];
  st.shared.u64 [%at], %d;
  ld.shared.u64 %d, [%at];
  ld.param.u64 %pointer, [to];
  st.global.u64 [%pointer], %d;
  ret;
}

// Writes out the 64-byte box at the origin of a two-axis map. One thread.
.visible .entry loadBox(.param .u64 out, .param .align 64 .b8 map[128]) {
  .reg .pred %p;
  .reg .b32 %box, %barrier, %zero, %left;
  .reg .b64 %map, %out, %d;
  mov.u32 %box, dynamic;
  add.u32 %barrier, %box, 64;
  mov.u32 %zero, 0;
  mov.u64 %map, map;
  cvta.param.u64 %map, %map;
  mbarrier.init.shared::cta.b64 [%barrier], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [%barrier], 64;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [%box], [%map, {%zero, %zero}], [%barrier];
WAIT:
  mbarrier.try_wait.parity.shared::cta.b64 %p, [%barrier], 0;
  @!%p bra WAIT;
  ld.param.u64 %out, [out];
COPY:
  ld.shared.u64 %d, [%box];
  st.global.u64 [%out], %d;
  add.u32 %box, %box, 8;
  add.u64 %out, %out, 8;
  setp.ne.u32 %p, %box, %barrier;
  @%p bra COPY;
  ret;
}
)";

/// One thread of `entry`, whose first argument is parameter 0.
inline bundle::Variant makeVariant(const std::string &entry,
                                   std::vector<bundle::KernelArgument> arguments) {
  arguments.insert(arguments.begin(), bundle::PointerArgument{0});
  bundle::Variant variant;
  variant.name = variant.entry = entry;
  variant.threads = 1;
  variant.sharedBytes = 128;
  variant.arguments = std::move(arguments);
  return variant;
}

inline bundle::Variant makeRecord(const Expr &wide, const Expr &narrow = 0) {
  return makeVariant("record",
                     {bundle::ExprArgument{narrow, ElementType::I32}, bundle::ExprArgument{wide}});
}

/// Parameter 0 is the output, eight i64 values; `others` follow.
inline bundle::Bundle makeBundle(std::vector<Parameter> others,
                                 std::vector<bundle::Variant> variants) {
  others.insert(others.begin(), Parameter::array(ElementType::I64, {8}, 0, true));
  return {"test", std::move(others), {{"sm_90", {{kernels, ""}}, 0, {{std::move(variants)}}}}};
}

inline Parameter makeMatrix(ElementType type, int32_t unitStrideAxis = 1, bool written = false) {
  return Parameter::array(type, {dynamicExtent, dynamicExtent}, unitStrideAxis, written);
}

template <typename T>
::testing::AssertionResult succeeds(const Result<T> &result) {
  return result ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << result.message();
}

template <typename T>
::testing::AssertionResult failsWith(const Result<T> &result, std::string_view words) {
  if (!result && result.message().find(words) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << (result ? "it succeeded" : result.message());
}

} // namespace raddle::runtime

#endif // RADDLE_TEST_RUNTIME_KERNELS_H
