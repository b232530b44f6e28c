// Pieces of PTX from which the tests put their fragments together.

#ifndef RADDLE_TEST_UNIT_EMULATOR_SNIPPETS_H
#define RADDLE_TEST_UNIT_EMULATOR_SNIPPETS_H

#include "Harness.h"

namespace raddle::emulator::test {

inline std::string expectBytes(unsigned bytes) {
  return "@leader mbarrier.arrive.expect_tx.shared.b64 _, [mbar], " + std::to_string(bytes) + ";";
}

inline const std::string tensorLoad =
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes";

inline std::string loadBox(const std::string &coordinates) {
  return "@leader " + tensorLoad + " [smem], [map, {" + coordinates + "}], [mbar];";
}

inline std::string storeBox(const std::string &coordinates) {
  return "@leader cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [map, {" + coordinates +
         "}], [smem]; cp.async.bulk.commit_group;";
}

/// Each thread copies its word of shared memory out, or sets it.
inline const std::string copyOut =
    "mad.lo.u32 r9, tid, 4, smem; ld.shared.u32 r9, [r9]; st.global.u32 [own], r9;";
inline std::string fill(unsigned value) {
  return "mad.lo.u32 r9, tid, 4, smem; st.shared.u32 [r9], " + std::to_string(value) + ";";
}
inline const std::string publish = "fence.proxy.async; bar.sync 0;";
inline const std::string awaitReads = "cp.async.bulk.wait_group.read 0; bar.sync 0;";
inline const std::string clusterBarrier = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Fills 2 KB with bf16 ones, so that each wgmma adds 16. The descriptor is in d0.
inline const std::string storeOnes = R"(
  mov.b32 r8, 0x3f803f80; mad.lo.u32 r9, tid, 16, smem; st.shared.v4.b32 [r9], {r8, r8, r8, r8};
  bfe.u32 r10, smem, 4, 14; or.b32 r10, r10, 0x80000; mov.b64 d0, {r10, 16};)";
inline const std::string wgmmaFence = "wgmma.fence.sync.aligned;";
inline const std::string wgmmaReady = storeOnes + "fence.proxy.async; bar.sync 0;" + wgmmaFence;
inline const std::string storeResult = "st.global.b32 [own], r0;";

inline std::string multiply(const std::string &operands,
                            const std::string &result = "r0, r1, r2, r3") {
  return "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {" + result + "}, " + operands +
         "; wgmma.commit_group.sync.aligned;";
}
inline const std::string firstWgmma = multiply("d0, d0, 0, 1, 1, 0, 0"),
                         accumulating = "d0, d0, 1, 1, 1, 0, 0";

inline std::string awaitWgmmas(unsigned groups) {
  return "wgmma.wait_group.sync.aligned " + std::to_string(groups) + ";";
}

inline const std::string arrive = "mbarrier.arrive.shared.b64 _, [mbar];";

/// Threads below `count` run `low`, and the others `high`.
inline std::string split(unsigned count, const std::string &low, const std::string &high) {
  return "{ .reg .pred p; setp.ge.u32 p, tid, " + std::to_string(count) + "; @p bra high;" + low +
         "bra done; high:" + high + "done: }";
}

/// Sets r7 to `address` in the other block of a cluster of two.
inline std::string mapToPeer(const std::string &address) {
  return "xor.b32 r7, rank, 1; mapa.shared::cluster.u32 r7, " + address + ", r7;";
}

} // namespace raddle::emulator::test

#endif // RADDLE_TEST_UNIT_EMULATOR_SNIPPETS_H
