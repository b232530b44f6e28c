// mbarriers, TMA and cp.async.

#include "Harness.h"

namespace raddle::emulator::test {
namespace {

std::string expectBytes(unsigned bytes) {
  return "@leader mbarrier.arrive.expect_tx.shared.b64 _, [mbar], " + std::to_string(bytes) + ";";
}

const std::string tensorLoad =
    "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes";

std::string loadBox(const std::string &coordinates) {
  return "@leader " + tensorLoad + " [smem], [map, {" + coordinates + "}], [mbar];";
}

std::string storeBox(const std::string &coordinates) {
  return "@leader cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [map, {" + coordinates +
         "}], [smem]; cp.async.bulk.commit_group;";
}

/// Each thread copies its word of shared memory out, or sets it.
const std::string copyOut =
    "mad.lo.u32 r9, tid, 4, smem; ld.shared.u32 r9, [r9]; st.global.u32 [own], r9;";
std::string fill(unsigned value) {
  return "mad.lo.u32 r9, tid, 4, smem; st.shared.u32 [r9], " + std::to_string(value) + ";";
}
const std::string publish = "fence.proxy.async; bar.sync 0;";
const std::string awaitReads = "cp.async.bulk.wait_group.read 0; bar.sync 0;";
const std::string clusterBarrier = "barrier.cluster.arrive; barrier.cluster.wait;";

TEST(MBarrier, PhasesAlternate) {
  auto test = [](unsigned word, const std::string &how) {
    return "mbarrier.test_wait" + how + "; selp.u32 r0, 1, 0, p0; st.global.u32 [data+" +
           std::to_string(4 * word) + "], r0;";
  };
  std::string even = ".parity.shared.b64 p0, [mbar], 0", odd = ".parity.shared.b64 p0, [mbar], 1";
  EXPECT_TRUE(gives({initBarrier(3) + test(0, even) + test(1, odd) +
                         "mbarrier.arrive.shared.b64 d0, [mbar], 2;" + test(2, even) +
                         "mbarrier.arrive.shared.b64 _, [mbar];" + test(3, even) + test(4, odd) +
                         test(5, ".shared.b64 p0, [mbar], d0"),
                     1},
                    {0, 1, 0, 1, 0, 1}));
}

TEST(MBarrier, MisuseIsAFault) {
  std::string arrive = "mbarrier.arrive.shared.b64 _, [mbar];";
  EXPECT_TRUE(reports({arrive}, "is not initialised"));
  EXPECT_TRUE(reports({initBarrier(1) + "mbarrier.inval.shared.b64 [mbar];" + arrive, 1},
                      "is not initialised"));
  EXPECT_TRUE(reports({initBarrier(0)}, "cannot expect 0 arrivals"));
  EXPECT_TRUE(reports({initBarrier(1) + expectBytes(16) + arrive, 1}, "too many"));
  EXPECT_TRUE(reports({initBarrier(1) + expectBytes(1 << 20)}, "transaction count overflows"));
  EXPECT_TRUE(reports({"mbarrier.init.shared.b64 [mbar+4], 1;"}, "misaligned"));
  EXPECT_TRUE(reports({"mbarrier.init.b64 [data], 1;"}, "must be in shared memory"));
}

TEST(MBarrier, BlocksArriveRemotely) {
  std::string arrive = R"(xor.b32 r0, rank, 1; mapa.shared::cluster.u32 r0, mbar, r0;
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r0];)";
  std::string ready = initBarrier(32) + "fence.mbarrier_init.release.cluster;" + clusterBarrier;
  EXPECT_TRUE(gives({ready + arrive + awaitPhase(0), 32, 2, 2}, {0}));
  EXPECT_TRUE(mayReport({ready + arrive, 32, 2, 2}, "which has exited"));
  EXPECT_TRUE(mayReport({initBarrier(32) + arrive + awaitPhase(0), 32, 2, 2}, "not initialised"));
}

const Words boxAtFourNine =
    tabulate(64, [](uint32_t i) { return i / 8 + 9 < 16 ? (i / 8 + 9) * 32 + 4 + i % 8 : 0; });

TEST(TensorLoad, BytesMayLandBeforeTheyAreExpected) {
  EXPECT_TRUE(gives({initBarrier(1) + loadBox("4, 9") + "bar.sync 0;" + expectBytes(256) +
                         awaitPhase(0) + copyOut,
                     64},
                    boxAtFourNine));
}

TEST(TensorLoad, AMissingWaitIsCaught) {
  Fragment early{initBarrier(1) + expectBytes(256) + loadBox("4, 9") + "bar.sync 0;" + copyOut +
                     awaitPhase(0),
                 64};
  EXPECT_TRUE(mayDiffer(early, boxAtFourNine));
  EXPECT_TRUE(mayReport(early, "is read while it is still being written by 'cp.async.bulk"));
  EXPECT_TRUE(mayReport({initBarrier(1) + loadBox("0, 0")}, "exits while its shared memory"));
  EXPECT_TRUE(reports({initBarrier(1) + expectBytes(272) + loadBox("0, 0") + awaitPhase(0)},
                      "lacks 0 of 1 arrivals and 16 bytes"));
}

TEST(TensorLoad, SwizzlesPermuteChunksByRow) {
  for (uint32_t mode : {1, 2, 3}) {
    uint32_t width = 4 << mode;
    Fragment fragment{.body = initBarrier(1) + expectBytes(32 * width) + loadBox("0, 0") +
                              awaitPhase(0) + copyOut,
                      .threads = 8 * width,
                      .map = {.box = {width, 8}, .swizzle = mode}};
    EXPECT_TRUE(gives(fragment, tabulate(8 * width, [&](uint32_t i) {
                        uint32_t plain = i ^ i / 32 % (1 << mode) * 4;
                        return plain / width * 32 + plain % width;
                      })));
  }
}

TEST(TensorLoad, BreachesOfItsRulesAreFaults) {
  std::string ready = initBarrier(1);
  EXPECT_TRUE(reports({ready + loadBox("2, 0")}, "coordinate 2 is not 16-byte aligned"));
  EXPECT_TRUE(reports({ready + "add.u32 smem, smem, 64;" + loadBox("0, 0")}, "multiple of 128"));
  EXPECT_TRUE(reports({ready + "add.u32 smem, smem, 32640;" + loadBox("0, 0")}, "out-of-bounds"));
  EXPECT_TRUE(reports({loadBox("0, 0")}, "is not initialised"));
  EXPECT_TRUE(reports({.body = ready + loadBox("0, 0"), .map = {.extents = {32}}}, "has rank 1"));
  EXPECT_TRUE(reports({.body = ready + expectBytes(256) + loadBox("0, 60") + awaitPhase(0),
                       .map = {.extents = {32, 64}}},
                      "out-of-bounds global"));
}

TEST(TensorLoad, MulticastFillsEveryBlockOfTheMask) {
  // Each block fetches four rows for both.
  auto halves = [](const std::string &mask) {
    return Fragment{.body = initBarrier(1) + clusterBarrier + expectBytes(256) +
                            "mad.lo.u32 r0, rank, 128, smem; mad.lo.u32 r1, rank, 4, 9;"
                            "@leader " +
                            tensorLoad +
                            ".multicast::cluster.L2::cache_hint [r0], [map, {4, r1}], [mbar], " +
                            mask + ", 0;" + awaitPhase(0) + copyOut,
                    .threads = 64,
                    .blocks = 2,
                    .cluster = 2,
                    .map = {.box = {8, 4}}};
  };
  EXPECT_TRUE(gives(halves("3"), tabulate(128, [](uint32_t i) { return boxAtFourNine[i % 64]; })));
  EXPECT_TRUE(reports(halves("7"), "outside the cluster"));
}

TEST(TensorStore, ClipsRowsButWritesWholeChunks) {
  EXPECT_TRUE(gives({.body = fill(999) + publish + storeBox("24, 1") + awaitReads,
                     .threads = 64,
                     .map = {.extents = {25, 2}}},
                    tabulate(128, [](uint32_t i) { return i >= 56 && i < 60 ? 999 : i; })));
}

TEST(TensorStore, BreachesOfItsRulesAreFaults) {
  std::string ready = fill(999) + publish;
  EXPECT_TRUE(reports({ready + storeBox("0, -1"), 64}, "negative coordinate -1"));
  EXPECT_TRUE(reports({ready + storeBox("0, 0"), 64}, "exits while its shared memory"));
  EXPECT_TRUE(reports({fill(999) + "bar.sync 0;" + storeBox("0, 0"), 64}, "no fence.proxy.async"));
  Fragment reused{ready + storeBox("0, 0") + "bar.sync 0;" + fill(1) + awaitReads, 64};
  EXPECT_TRUE(reports(reused, "overwritten while it is still being read"));
  EXPECT_TRUE(mayDiffer(reused, Words(8, 999)));
}

TEST(TensorStore, OnlyAFullWaitCoversTheWrite) {
  auto readBack = [](const std::string &wait) {
    return Fragment{fill(999) + publish + storeBox("0, 1") + wait +
                        "@leader ld.global.u32 r0, [data+128]; @leader st.global.u32 [data], r0;",
                    64};
  };
  EXPECT_TRUE(gives(readBack("cp.async.bulk.wait_group 0;"), {999}));
  EXPECT_TRUE(mayDiffer(readBack(awaitReads), {999}));
}

TEST(BulkCopy, MovesPlainBytes) {
  EXPECT_TRUE(gives({initBarrier(1) + expectBytes(32) + R"(
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [data+64], 32, [mbar];
    )" + awaitPhase(0) + R"(
    cp.async.bulk.global.shared::cta.bulk_group [data], [smem+16], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;)",
                     1},
                    {20, 21, 22, 23, 4}));
}

TEST(CopyAsync, WaitsCoverAllButTheNewestGroups) {
  std::string copies = R"(
    @leader cp.async.cg.shared.global [smem], [data+64], 16, 8; cp.async.commit_group;
    @leader cp.async.ca.shared.global [smem+16], [data+128], 4; cp.async.commit_group;)";
  auto readAfter = [&](const std::string &wait, uint32_t words) {
    return Fragment{initBarrier(1) + copies + wait + "bar.sync 0;" + copyOut, words};
  };
  Words all = {16, 17, 0, 0, 32};
  EXPECT_TRUE(gives(readAfter("cp.async.wait_group 1;", 4), {16, 17, 0, 0}));
  EXPECT_TRUE(gives(readAfter("cp.async.wait_all;", 5), all));
  EXPECT_TRUE(gives(
      readAfter("@leader cp.async.mbarrier.arrive.noinc.shared.b64 [mbar];" + awaitPhase(0), 5),
      all));
  EXPECT_TRUE(reports(readAfter("cp.async.wait_group 1;", 5), "still being written"));
  EXPECT_TRUE(mayDiffer(readAfter("cp.async.wait_group 1;", 5), all));
}

} // namespace
} // namespace raddle::emulator::test
