// The timing and the rules of wgmma. Its layouts are checked against Triton's code.

#include "Harness.h"

#include <bit>

namespace raddle::emulator::test {
namespace {

/// Fills 2 KB with bf16 ones, so that each wgmma adds 16. The descriptor is in d0.
const std::string stores = R"(
  mov.b32 r8, 0x3f803f80; mad.lo.u32 r9, tid, 16, smem; st.shared.v4.b32 [r9], {r8, r8, r8, r8};
  bfe.u32 r10, smem, 4, 14; or.b32 r10, r10, 0x80000; mov.b64 d0, {r10, 16};)";
const std::string fence = "wgmma.fence.sync.aligned;";
const std::string ready = stores + "fence.proxy.async; bar.sync 0;" + fence;
const std::string storeResult = "st.global.b32 [own], r0;";

std::string multiply(const std::string &operands, const std::string &result = "r0, r1, r2, r3") {
  return "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {" + result + "}, " + operands +
         "; wgmma.commit_group.sync.aligned;";
}
const std::string first = multiply("d0, d0, 0, 1, 1, 0, 0"), add = "d0, d0, 1, 1, 1, 0, 0";

std::string await(unsigned groups) {
  return "wgmma.wait_group.sync.aligned " + std::to_string(groups) + ";";
}

Words everywhere(float value) { return Words(128, std::bit_cast<uint32_t>(value)); }

TEST(Wgmma, AccumulatesAcrossGroups) {
  EXPECT_TRUE(gives({ready + first + multiply(add) + await(1) + multiply(add) +
                         multiply("{r8, r8, r8, r8}, d0, 1, -1, 1, 0") + await(0) + storeResult,
                     128},
                    everywhere(32)));
}

TEST(Wgmma, AccumulatorsInFlightMayBeRenamed) {
  std::string rename = "mov.b32 r4, r0; mov.b32 r5, r1; mov.b32 r6, r2; mov.b32 r7, r3;";
  EXPECT_TRUE(gives({ready + first + rename + multiply(add, "r4, r5, r6, r7") + "mov.b32 r0, r4;" +
                         await(0) + storeResult,
                     128},
                    everywhere(32)));
}

TEST(Wgmma, WidthNeedNotBeAPowerOfTwo) {
  // Columns 8i to 8i+7 of B hold i, and A holds ones.
  std::string code = stores + R"(
    .reg .b32 acc<88>;
    shr.u32 r0, tid, 4; cvt.rn.f32.u32 r0, r0; cvt.rn.bf16x2.f32 r0, r0, r0;
    st.shared.v4.b32 [r9], {r0, r0, r0, r0}; fence.proxy.async; bar.sync 0;)" +
                     fence + "wgmma.mma_async.sync.aligned.m64n176k16.f32.bf16.bf16 {acc0";
  std::string epilogue = "@!leader ret;";
  for (unsigned index = 0; index < 88; ++index) {
    std::string name = "acc" + std::to_string(index);
    code += index ? ", " + name : "";
    epilogue += "st.global.b32 [data+" + std::to_string(4 * index) + "], " + name + ";";
  }
  code += "}, {r8, r8, r8, r8}, d0, 0, 1, 1, 0; wgmma.commit_group.sync.aligned;";
  EXPECT_TRUE(gives({code + await(0) + epilogue, 384}, tabulate(88, [](uint32_t index) {
                      uint32_t sum = index / 4 * 16;
                      return std::bit_cast<uint32_t>(static_cast<float>(sum));
                    })));
}

TEST(Wgmma, AccumulatesInHalfPrecision) {
  // As f16, the operands are 1.875, and 16 of their squares make 56.25.
  EXPECT_TRUE(gives({ready +
                         "wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {r0, r1}, d0, d0, 0, "
                         "1, 1, 0, 0; wgmma.commit_group.sync.aligned;" +
                         await(0) + storeResult,
                     128},
                    Words(128, 0x53085308)));
}

TEST(Wgmma, ResultsArriveOnlyWithTheWait) {
  Fragment early{ready + first + multiply(add) + await(1) + storeResult + await(0), 128};
  EXPECT_TRUE(mayDiffer(early, everywhere(32)));
  EXPECT_TRUE(reports(early, "an accumulator register is read while 'wgmma.mma_async"));
  EXPECT_TRUE(reports({ready + first + "mov.b32 r1, 0;", 128}, "accumulator register is written"));
  EXPECT_TRUE(reports({ready + first, 128}, "exits while its shared memory is still in use"));
}

TEST(Wgmma, OperandsAreReadUntilTheWait) {
  Fragment released{ready + first + "bar.sync 0; st.shared.b32 [smem], 0;" + await(0) + storeResult,
                    128};
  EXPECT_TRUE(mayDiffer(released, everywhere(16)));
  EXPECT_TRUE(reports(released, "overwritten while it is still being read by 'wgmma"));

  Fragment reused{ready + multiply("{r8, r8, r8, r8}, d0, 0, 1, 1, 0") + "mov.b32 r8, 0;" +
                      await(0) + storeResult,
                  128};
  EXPECT_TRUE(mayDiffer(reused, everywhere(16)));
  EXPECT_TRUE(reports(reused, "a register of operand A is written"));
}

TEST(Wgmma, OneWarpsWaitReleasesTheGroupsOperands) {
  EXPECT_TRUE(
      gives({ready + first + await(0) + "@leader st.shared.b32 [smem], 0;" + storeResult, 128},
            everywhere(16)));
}

TEST(Wgmma, BreachesOfItsRulesAreFaults) {
  auto withDescriptor = [](const std::string &change) {
    return Fragment{ready + change + first + await(0), 128};
  };
  EXPECT_TRUE(reports({stores + "bar.sync 0;" + fence + first, 128}, "no fence.proxy.async"));
  EXPECT_TRUE(reports({stores + "fence.proxy.async; bar.sync 0;" + first, 128}, "no wgmma.fence"));
  EXPECT_TRUE(reports({ready + first, 64}, "whole warpgroup"));
  EXPECT_TRUE(reports(withDescriptor("add.u64 d0, d0, 128;"), "uninitialised"));
  EXPECT_TRUE(reports(withDescriptor("add.u64 d0, d0, 4096;"), "out-of-bounds shared"));
  EXPECT_TRUE(reports(withDescriptor("@leader add.u64 d0, d0, 1;"), "the lanes of a warp have"));
  EXPECT_TRUE(reports(withDescriptor("setp.lt.u32 p0, tid, 32; @p0 add.u64 d0, d0, 1;"),
                      "the warps of a warpgroup have different"));
  EXPECT_TRUE(reports(withDescriptor("setp.lt.u32 p0, tid, 32; @p0 ret;"),
                      "for the rest of its warpgroup"));
}

} // namespace
} // namespace raddle::emulator::test
