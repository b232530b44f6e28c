// Data races. Each is reported under every seed, and its repaired twin under none.

#include "Snippets.h"

namespace raddle::emulator::test {
namespace {

const std::string race = "data race";
const std::string write = "st.shared.u32 [smem], 5;", read = "ld.shared.u32 r0, [smem];";

testing::AssertionResult isClean(const Fragment &fragment) { return gives(fragment, {}); }

TEST(Races, AReportNamesBothAccesses) {
  Fragment fragment{split(32, "\n.loc 1 7 0\n@leader " + write, "\n.loc 1 9 0\n" + read) +
                        "}\n.file 1 \"user.py\"\n.entry unused() {",
                    33};
  for (const char *part :
       {"data race on shared memory at offset 0", "a write by 'st.shared.u32' at PTX line",
        "(user.py:7) in warp 0 of block (0, 0, 0), lane 0", "a read by 'ld.shared.u32' at PTX line",
        "(user.py:9) in warp 1 of block (0, 0, 0), lane 0"})
    EXPECT_TRUE(reports(fragment, part));
}

TEST(Races, LanesNeedAWarpBarrier) {
  auto exchange = [](const std::string &between) {
    return Fragment{fill(1) + between + "xor.b32 r9, r9, 4; ld.shared.u32 r0, [r9];"};
  };
  EXPECT_TRUE(reports(exchange(""), race));
  EXPECT_TRUE(reports(exchange("shfl.sync.bfly.b32 r1, tid, 1, 31, -1;"), race));
  EXPECT_TRUE(reports(exchange(split(1, "", "bar.warp.sync 0xfffffffe;")), race));
  EXPECT_TRUE(isClean(exchange("bar.warp.sync -1;")));
}

TEST(Races, AreExactToTheByte) {
  auto bytes = [](const std::string &type) {
    return Fragment{"and.b32 r0, tid, -2; add.u32 r0, smem, " +
                        std::string(type == "u8" ? "tid" : "r0") + "; st.shared." + type +
                        " [r0], tid;",
                    64};
  };
  EXPECT_TRUE(isClean(bytes("u8")));
  EXPECT_TRUE(reports(bytes("u16"), race));
}

TEST(Races, StoresOfOneValueDoNotRaceWithEachOther) {
  EXPECT_TRUE(isClean({write + "bar.sync 0;" + read, 64}));
  EXPECT_TRUE(reports({write + read, 64}, race));
}

TEST(Races, AWriteWaitsForEveryReader) {
  auto reuse = [](const std::string &between) {
    return Fragment{"@leader " + write + "bar.sync 0;" + read + between +
                        "@leader st.shared.u32 [smem], 6;",
                    1024};
  };
  EXPECT_TRUE(isClean(reuse("bar.sync 0;")));
  EXPECT_TRUE(reports(reuse(split(992, "bar.sync 1, 992;", "")), "in warp 31"));
}

TEST(Races, ArrivingAcquiresNothing) {
  EXPECT_TRUE(isClean({split(32, write + "bar.arrive 1, 64;", "bar.sync 1, 64;" + read), 64}));
  EXPECT_TRUE(
      reports({split(32, write + "bar.sync 1, 64;", "bar.arrive 1, 64;" + read), 64}, race));
}

TEST(Races, AnMBarrierOrdersWhatWasReleased) {
  auto handOver = [](const std::string &producer, const std::string &consumer) {
    return Fragment{initBarrier(1) + split(1, producer, consumer + read), 64};
  };
  std::string relaxedArrive = "mbarrier.arrive.relaxed.cta.shared.b64 _, [mbar];";
  std::string relaxedWait =
      "again: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p0, [mbar], 0; @!p0 bra again;";
  std::string fence = "fence.acq_rel.cta;";
  EXPECT_TRUE(isClean(handOver(write + arrive, awaitPhase(0))));
  EXPECT_TRUE(isClean(handOver(write + fence + relaxedArrive, relaxedWait + fence)));
  EXPECT_TRUE(reports(handOver(arrive + write, awaitPhase(0)), race));
  EXPECT_TRUE(reports(handOver(write + relaxedArrive, awaitPhase(0)), race));
  EXPECT_TRUE(reports(handOver(write + arrive, relaxedWait), race));
}

TEST(Races, TheClusterBarrierOrdersUnlessRelaxed) {
  auto exchange = [](const std::string &barrier) {
    return Fragment{write + barrier + mapToPeer("smem") + "ld.shared::cluster.u32 r0, [r7];" +
                        clusterBarrier,
                    1, 2, 2};
  };
  EXPECT_TRUE(isClean(exchange(clusterBarrier)));
  EXPECT_TRUE(reports(exchange("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"), race));
}

TEST(Races, BlocksShareGlobalMemory) {
  std::string block = "mov.u32 r0, %ctaid.x; add.u32 r0, r0, 1;";
  EXPECT_TRUE(reports({block + "st.global.u32 [data], r0;", 1, 2}, "data race on global memory"));
  EXPECT_TRUE(reports({block + R"(
    mov.u32 r2, 99; again: ld.global.u32 r1, [data]; sub.u32 r2, r2, 1;
    setp.ne.u32 p0, r2, 0; @p0 bra again;
    bar.sync 0; setp.eq.u32 p0, r0, 2; @p0 st.global.u32 [data], 9;)",
                       1024, 2},
                      "of block (0, 0, 0)"));
}

TEST(Races, AtomicsNeedAScopeThatCoversBothThreads) {
  EXPECT_TRUE(isClean({"red.cta.global.add.u32 [data], 1;", 64}));
  EXPECT_TRUE(isClean({"red.cluster.global.add.u32 [data], 1;", 1, 2, 2}));
  EXPECT_TRUE(reports({"red.cta.global.add.u32 [data], 1;", 1, 2, 2}, race));
  EXPECT_TRUE(reports({"red.cluster.global.add.u32 [data], 1;", 1, 2}, race));
  EXPECT_TRUE(reports({"red.global.add.u32 [data], 1; ld.global.u32 r0, [data];", 2}, race));
}

TEST(Races, TheLastBlockSeesWhatWasReleased) {
  // Each of 300 blocks writes a word and takes a ticket. The last reads the word of the first.
  auto tickets = [](const std::string &before, const std::string &how, const std::string &after) {
    return Fragment{"st.global.u32 [own+4], 7;" + before + "atom" + how +
                        ".global.add.u32 r0, [data], 1; setp.lt.u32 p0, r0, 299; @p0 ret;" + after +
                        "ld.global.u32 r0, [data+4];",
                    1, 300};
  };
  EXPECT_TRUE(isClean(tickets("", ".acq_rel.gpu", "")));
  EXPECT_TRUE(isClean(tickets("membar.gl;", "", "fence.acq_rel.gpu;")));
  EXPECT_TRUE(reports(tickets("", ".release.gpu", ""), race));
  EXPECT_TRUE(reports(tickets("", ".acquire.gpu", ""), race));
  EXPECT_TRUE(reports(tickets("membar.cta;", "", "membar.gl;"), race));
}

TEST(Races, ACopyIsOverOnlyForThoseWhoLearnIt) {
  auto copy = [](const std::string &after) {
    return Fragment{"@leader cp.async.ca.shared.global [smem], [data], 4;" + after + read, 2};
  };
  EXPECT_TRUE(isClean(copy("cp.async.wait_all; bar.sync 0;")));
  EXPECT_TRUE(reports(copy("bar.sync 0; cp.async.wait_all;"), race));

  std::string load = initBarrier(1) + expectBytes(256) + loadBox("0, 0");
  EXPECT_TRUE(isClean({load + split(32, awaitPhase(0), "") + "bar.sync 0;" + read, 64}));
  EXPECT_TRUE(reports({load + split(32, awaitPhase(0), "") + read, 64}, race));
}

TEST(Races, TheProxyFenceLiesBetweenStoreAndCopy) {
  auto store = [](const std::string &between) {
    return Fragment{fill(1) + between + storeBox("0, 0") + awaitReads, 64};
  };
  std::string missing = "no fence.proxy.async";
  EXPECT_TRUE(isClean(store(publish)));
  EXPECT_TRUE(isClean(store("bar.sync 0; @leader fence.proxy.async.shared::cta;")));
  EXPECT_TRUE(reports(store("@leader fence.proxy.async; bar.sync 0;"), missing));
  EXPECT_TRUE(reports(store("fence.proxy.async.global; bar.sync 0;"), missing));
  EXPECT_TRUE(reports(store("fence.proxy.async;"), race));

  auto load = [](const std::string &fence) {
    return Fragment{"st.global.u32 [own], 1;" + fence + initBarrier(1) + expectBytes(256) +
                    loadBox("0, 0") + awaitPhase(0)};
  };
  EXPECT_TRUE(isClean(load("fence.proxy.async.global;")));
  EXPECT_TRUE(reports(load("fence.proxy.async.shared::cta;"), missing));
}

} // namespace
} // namespace raddle::emulator::test
