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

TEST(Races, CodeFromAHeaderIsReportedAtItsCall) {
  std::string inlined = R"(
    .loc 2 30 3, function_name outer, inlined_at 1 7 5
    .loc 3 40 3, function_name inner, inlined_at 2 30 3
    st.shared.u32 [smem], tid; }
    .file 1 "user.cu"
    .file 2 "outer.h"
    .file 3 "inner.h"
    .entry unused() {)";
  EXPECT_TRUE(reports({inlined}, "(user.cu:7)"));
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

/// Stores to and polls for the second word of global memory, which starts as 1.
std::string setFlag(const std::string &how, unsigned value) {
  return "st." + how + ".gpu.global.u32 [data+4], " + std::to_string(value) + ";";
}
std::string awaitFlag(const std::string &how, unsigned value) {
  return "{ poll: ld." + how + ".gpu.global.u32 r0, [data+4]; setp.ne.u32 p0, r0, " +
         std::to_string(value) + "; @p0 bra poll; }";
}

TEST(Races, AFenceReleasesOnlyItsOwnLane) {
  auto handOver = [](const std::string &between) {
    return Fragment{split(32,
                          "setp.eq.u32 p1, tid, 1; @p1 " + write + between +
                              "fence.acq_rel.gpu; @leader " + setFlag("relaxed", 7),
                          awaitFlag("acquire", 7) + read),
                    33};
  };
  EXPECT_TRUE(isClean(handOver("bar.warp.sync -1;")));
  EXPECT_TRUE(reports(handOver(""), race));

  auto publishInit = [](const std::string &lane) {
    return Fragment{split(32,
                          "setp.eq.u32 p1, tid, " + lane +
                              "; @p1 mbarrier.init.shared.b64 [mbar], 1;"
                              "fence.mbarrier_init.release.cluster; @leader " +
                              setFlag("relaxed", 7),
                          awaitFlag("acquire", 7) + arrive),
                    33};
  };
  EXPECT_TRUE(isClean(publishInit("0")));
  EXPECT_TRUE(reports(publishInit("1"), race));
}

TEST(Races, AFencePublishesWithinItsScopeAndSpace) {
  std::string relaxed = "barrier.cluster.arrive.relaxed; barrier.cluster.wait;";
  auto global = [&](const std::string &fence) {
    return Fragment{"setp.eq.u32 p0, rank, 0; @p0 st.global.u32 [data], 5;" + fence + relaxed +
                        "ld.global.u32 r0, [data];",
                    1, 2, 2};
  };
  auto shared = [&](const std::string &fence) {
    return Fragment{write + fence + relaxed + mapToPeer("smem") +
                        "ld.shared::cluster.u32 r0, [r7];" + clusterBarrier,
                    1, 2, 2};
  };
  std::string narrow = "fence.acq_rel.cta;";
  std::string restricted = "fence.release.sync_restrict::shared::cta.cluster;";
  EXPECT_TRUE(isClean(global("fence.acq_rel.cluster;")));
  EXPECT_TRUE(reports(global(narrow), race));
  EXPECT_TRUE(isClean({"@leader " + write + narrow + relaxed + read, 64, 2, 2}));
  EXPECT_TRUE(isClean(shared(restricted)));
  EXPECT_TRUE(reports(global(restricted), race));
}

TEST(Races, AReleaseEndsAtAnotherThreadsStore) {
  // The reader looks at the flag only once another word, which orders nothing, says that it is 8.
  std::string next = "add.u64 data, data, 4;", done = next + setFlag("relaxed", 9);
  auto relay = [&](const std::string &first, const std::string &second) {
    std::string reader =
        next + awaitFlag("relaxed", 9) + "sub.u64 data, data, 4;" + awaitFlag("acquire", 8) + read;
    return Fragment{split(1, write + setFlag("release", 7) + first, split(2, second, reader)), 3};
  };
  std::string seen = awaitFlag("relaxed", 7);
  EXPECT_TRUE(isClean(relay("", seen + "red.global.add.u32 [data+4], 1;" + done)));
  EXPECT_TRUE(isClean(relay(setFlag("relaxed", 8) + done, "")));
  EXPECT_TRUE(reports(relay("", seen + setFlag("relaxed", 8) + done), race));
}

TEST(Races, AnExitReleasesNothing) {
  EXPECT_TRUE(isClean({split(32, "ret;", write + "bar.sync 0;" + read), 96}));
  EXPECT_TRUE(reports({split(32, write + "ret;", "bar.sync 0;" + read), 64}, race));
  EXPECT_TRUE(reports({split(32, write + "ret;", clusterBarrier + read), 64}, race));
}

TEST(Races, AMatrixTransferOrdersOnlyItself) {
  std::string rows = "mad.lo.u32 r8, tid, 16, smem;";
  std::string store = rows + "stmatrix.sync.aligned.m8n8.x1.shared.b16 [r8], {tid};";
  std::string load = rows + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [r8];";
  EXPECT_TRUE(isClean({fill(1) + store + load}));
  EXPECT_TRUE(
      reports({"@leader st.global.u32 [data], 5;" + store + "ld.global.u32 r0, [data];"}, race));
}

TEST(Races, LanesMayRepeatOnlyTheSameTensorStore) {
  auto store = [](const std::string &step) {
    return Fragment{fill(1) + publish + "setp.lt.u32 p0, tid, 2; mad.lo.u32 r0, tid, " + step +
                        ", smem; @p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group "
                        "[map, {0, 0}], [r0]; cp.async.bulk.commit_group;" +
                        awaitReads,
                    128};
  };
  EXPECT_TRUE(isClean(store("0")));
  EXPECT_TRUE(reports(store("256"), "data race on global memory"));
}

TEST(Races, AReadInFlightOutlastsLaterReads) {
  // The first load is counted by a second mbarrier, and many later ones have finished.
  auto overwrite = [](const std::string &before) {
    std::string body = initBarrier(1) + "mbarrier.init.shared.b64 [mbar+8], 1;" +
                       "mbarrier.arrive.expect_tx.shared.b64 _, [mbar+8], 256;" + tensorLoad +
                       " [smem+256], [map, {0, 0}], [mbar+8];";
    for (unsigned turn = 0; turn < 10; ++turn)
      body += expectBytes(256) + loadBox("0, 0") + awaitPhase(turn % 2);
    return Fragment{
        body + before + "st.global.u32 [data], 5; add.u32 mbar, mbar, 8;" + awaitPhase(0), 1};
  };
  EXPECT_TRUE(
      isClean(overwrite("add.u32 mbar, mbar, 8;" + awaitPhase(0) + "sub.u32 mbar, mbar, 8;")));
  EXPECT_TRUE(reports(overwrite(""), "data race on global memory"));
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
