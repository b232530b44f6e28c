// mbarriers, TMA and cp.async.

#include "Snippets.h"

namespace raddle::emulator::test {
namespace {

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

TEST(MBarrier, BlocksArriveRemotely) {
  std::string remote = R"(xor.b32 r0, rank, 1; mapa.shared::cluster.u32 r0, mbar, r0;
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [r0];)";
  std::string ready = initBarrier(32) + "fence.mbarrier_init.release.cluster;" + clusterBarrier;
  EXPECT_TRUE(gives({ready + remote + awaitPhase(0), 32, 2, 2}, {0}));
  EXPECT_TRUE(reports({ready + remote, 32, 2, 2}, "exits while its shared memory"));
  EXPECT_TRUE(reports({initBarrier(32) + remote + awaitPhase(0), 32, 2, 2}, "initialised"));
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
  EXPECT_TRUE(reports(early, "an asynchronous write by 'cp.async.bulk"));
  EXPECT_TRUE(reports({initBarrier(1) + loadBox("0, 0")}, "exits while its shared memory"));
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

TEST(TensorStore, ReadsItsSourceUntilTheWait) {
  std::string ready = fill(999) + publish;
  Fragment reused{ready + storeBox("0, 0") + "bar.sync 0;" + fill(1) + awaitReads, 64};
  EXPECT_TRUE(reports(reused, "an asynchronous read by 'cp.async.bulk"));
  EXPECT_TRUE(mayDiffer(reused, Words(8, 999)));
}

TEST(TensorStore, OnlyAFullWaitCoversTheWrite) {
  auto readBack = [](const std::string &wait) {
    return Fragment{fill(999) + publish + storeBox("0, 1") + wait +
                        "@leader ld.global.u32 r0, [data+128]; @leader st.global.u32 [data], r0;",
                    64};
  };
  EXPECT_TRUE(gives(readBack("cp.async.bulk.wait_group 0;"), {999}));
  EXPECT_TRUE(reports(readBack(awaitReads), "data race on global memory at offset 128"));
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
  EXPECT_TRUE(
      reports(readAfter("cp.async.wait_group 1;", 5), "an asynchronous write by 'cp.async.ca"));
  EXPECT_TRUE(mayDiffer(readAfter("cp.async.wait_group 1;", 5), all));
}

} // namespace
} // namespace raddle::emulator::test
