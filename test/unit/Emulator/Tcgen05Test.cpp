// Blackwell's tensor memory: correct hand-overs, and each of their rules broken alone.

#include "Snippets.h"

#include <bit>

namespace raddle::emulator::test {
namespace {

using std::string;

Fragment blackwell(const string &body, unsigned waivers = 0, unsigned blocks = 1) {
  return {.body = body,
          .threads = 128,
          .blocks = blocks,
          .cluster = blocks,
          .waivers = waivers,
          .chip = "sm_100a"};
}

string replace(string text, const string &from, const string &to) {
  EXPECT_TRUE(contains(text, from));
  for (size_t at = 0; (at = text.find(from, at)) != string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

Fragment paired(const string &body) {
  return blackwell(replace(replace(body, "group::1", "group::2"), "bar.sync 0;", clusterBarrier), 0,
                   2);
}

const string barrier = "bar.sync 0;", before = "tcgen05.fence::before_thread_sync;",
             after = "tcgen05.fence::after_thread_sync;", handOver = before + barrier + after;
const string awaitLoads = "tcgen05.wait::ld.sync.aligned;",
             awaitStores = "tcgen05.wait::st.sync.aligned;";
const string commit =
    "@leader tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [mbar];";
const string finish = commit + awaitPhase(0) + after;

string allocate(unsigned columns) {
  return "@p7 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [mbar+8], " +
         std::to_string(columns) + ";";
}
const string deallocate = "@p7 tcgen05.dealloc.cta_group::1.sync.aligned.b32 r20, 64;";

/// p7 holds in the first warp. r20 is the address of 64 columns, and r21 that of the warp's lanes.
/// d0 describes bf16 ones, so that each MMA adds 16.
const string prologue =
    "setp.lt.u32 p7, tid, 32;" + allocate(64) + storeOnes +
    "mov.b64 d0, {r10, 0x4000}; fence.proxy.async;" + initBarrier(1) +
    "ld.shared.u32 r20, [mbar+8]; and.b32 r21, tid, 96; mad.lo.u32 r21, r21, 65536, r20;";
string kernel(const string &body) { return prologue + body + barrier + deallocate; }

constexpr uint32_t makeDescriptor(uint32_t rows, uint32_t columns) {
  return rows << 20 | columns << 14 | 0x490;
}
constexpr uint32_t usual = makeDescriptor(128, 8);

string mma(const string &result, const string &rest = "0", const string &a = "d0",
           uint32_t descriptor = usual) {
  return "@leader tcgen05.mma.cta_group::1.kind::f16 [" + result + "], " + a + ", d0, " +
         std::to_string(descriptor) + ", " + rest + ";";
}
const string overwrite = mma("r20"), accumulate = mma("r20", "1");
const string load = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {r0}, [r21];";
const string readOut = load + awaitLoads + storeResult;

/// Sets 8 columns.
string store(const string &address, uint32_t value) {
  return "mov.b32 r1, " + std::to_string(value) + "; tcgen05.st.sync.aligned.32x32b.x8.b32 [" +
         address + "], {r1, r1, r1, r1, r1, r1, r1, r1};";
}

Words all(float value, unsigned count = 128) {
  return Words(count, std::bit_cast<uint32_t>(value));
}
const string storeFour = store("r21", all(4)[0]), storeTwos = store("r21+8", 0x40004000);

TEST(Tcgen05, HandOvers) {
  EXPECT_TRUE(gives(blackwell(kernel(overwrite + accumulate + finish + readOut)), all(32)));
  EXPECT_TRUE(gives(blackwell(kernel(storeFour + awaitStores + readOut)), all(4)));
  EXPECT_TRUE(gives(blackwell(kernel(storeFour + storeTwos + awaitStores + handOver +
                                     mma("r20", "1", "[r20+8]") + finish + readOut)),
                    all(36)));
  // Another thread may continue a pipeline before any commit.
  string second = "setp.eq.u32 leader, tid, 64;";
  string freeOperands = barrier + "setp.eq.u32 leader, tid, 0;" + commit + awaitPhase(1);
  EXPECT_TRUE(gives(blackwell(kernel(overwrite + handOver + second + accumulate + finish + readOut +
                                     freeOperands)),
                    all(32)));
  EXPECT_TRUE(reports(blackwell(kernel(overwrite + barrier + after + second + accumulate + finish)),
                      "before_thread_sync"));
  EXPECT_TRUE(
      reports(blackwell(kernel(overwrite + before + barrier + second + accumulate + finish)),
              "after_thread_sync"));
}

TEST(Tcgen05, Options) {
  auto ontoFour = [](const string &multiply) {
    return blackwell(kernel(storeFour + awaitStores + handOver + multiply + finish + readOut));
  };
  EXPECT_TRUE(gives(ontoFour(mma("r20", "1, 2")), all(17)));
  EXPECT_TRUE(gives(ontoFour(mma("r20", "1", "d0", usual | 1 << 13)), all(-12)));
  EXPECT_TRUE(gives(ontoFour(mma("r20", "{0, 2, 0, 0}, 1")),
                    tabulate(128, [](uint32_t lane) { return all(lane == 33 ? 4 : 20)[0]; })));
  EXPECT_TRUE(gives(ontoFour(mma("r20+0x100000", "1", "d0", makeDescriptor(64, 8))),
                    tabulate(128, [](uint32_t lane) { return all(lane & 16 ? 20 : 4)[0]; })));
}

TEST(Tcgen05, CopiesReachTheirLanes) {
  // Row i starts with i. The rows lie 16 bytes apart.
  auto copy = [](const string &shape) {
    return blackwell(kernel("st.shared.u32 [r9], tid; mov.b64 d0, {r10, 0x4008};" + publish +
                            "@leader tcgen05.cp.cta_group::1." + shape + " [r20], d0;" + finish +
                            readOut));
  };
  EXPECT_TRUE(gives(copy("128x128b"), tabulate(128, [](uint32_t lane) { return lane; })));
  EXPECT_TRUE(
      gives(copy("32x128b.warpx4"), tabulate(128, [](uint32_t lane) { return lane % 32; })));
  EXPECT_TRUE(
      gives(copy("64x128b.warpx2::02_13"), tabulate(128, [](uint32_t lane) { return lane % 64; })));
  EXPECT_TRUE(gives(copy("64x128b.warpx2::01_23"),
                    tabulate(128, [](uint32_t lane) { return lane / 64 * 32 + lane % 32; })));
}

TEST(Tcgen05, WorkHappensLate) {
  EXPECT_TRUE(mayDiffer(blackwell(kernel(overwrite + readOut + finish)), all(16)));
  EXPECT_TRUE(mayDiffer(blackwell(kernel(storeFour + readOut)), all(4)));
  // The second MMA overwrites the first one's A.
  string body = kernel(storeTwos + awaitStores + handOver + mma("r20", "0", "[r20+8]") +
                       mma("r20+8") + finish + readOut);
  EXPECT_TRUE(mayDiffer(blackwell(body), all(32)));
  EXPECT_TRUE(reports(blackwell(body), "It needs a tcgen05.commit"));
  EXPECT_TRUE(gives(blackwell(body, WaiveMmaOrder), all(32)));
}

struct Breach {
  const char *rule;
  string body;
  const char *report;
  /// Lets it pass, if it is not 0.
  unsigned waiver = 0;
};

void expectReported(const std::vector<Breach> &breaches) {
  for (const Breach &breach : breaches) {
    EXPECT_TRUE(reports(blackwell(breach.body), breach.report)) << breach.rule;
    if (breach.waiver)
      EXPECT_TRUE(gives(blackwell(breach.body, breach.waiver), {})) << breach.rule;
  }
}

TEST(Tcgen05, RulesOfOrder) {
  const char *needsCommit = "It needs a tcgen05.commit",
             *needsBefore = "It needs a tcgen05.fence::before",
             *needsAfter = "It needs a tcgen05.fence::after";
  string stored = storeFour + awaitStores, then = accumulate + finish;
  string copy = "@leader tcgen05.cp.cta_group::1.128x256b [r20+8], d0;",
         useCopy = mma("r20", "0", "[r20+8]");
  string invalidate = "@leader mbarrier.inval.shared.b64 [mbar];";
  EXPECT_TRUE(gives(blackwell(kernel(copy + useCopy + finish + readOut)), all(16)));
  expectReported({
      {"MMA, then ld: a commit", kernel(overwrite + handOver + readOut), needsCommit},
      {"MMA, then ld: a wait", kernel(overwrite + commit + handOver + readOut), needsCommit},
      {"MMA, then ld: a fence", kernel(overwrite + commit + awaitPhase(0) + readOut), needsAfter,
       WaiveTensorFence},
      {"the fence follows the wait", kernel(overwrite + commit + after + awaitPhase(0) + readOut),
       needsAfter},
      {"a commit covers its own thread",
       kernel(overwrite + barrier + "setp.eq.u32 leader, tid, 1;" + finish + readOut), needsCommit},
      {"a commit covers earlier MMAs",
       kernel(overwrite + commit + accumulate + awaitPhase(0) + handOver + readOut), needsCommit},
      {"MMAs of two shapes",
       kernel(overwrite + mma("r20", "0", "d0", makeDescriptor(128, 16)) + finish), needsCommit,
       WaiveMmaOrder},
      {"MMA, then cp", kernel(copy + useCopy + copy + finish), needsCommit, WaiveMmaOrder},
      {"st, then MMA: a wait", kernel(storeFour + handOver + then), "It needs a tcgen05.wait::st"},
      {"st, then MMA: a fence before", kernel(stored + barrier + after + then), needsBefore,
       WaiveTensorFence},
      {"that fence follows the wait",
       kernel(storeFour + before + awaitStores + barrier + after + then), needsBefore},
      {"st, then MMA: a fence after", kernel(stored + before + barrier + then), needsAfter,
       WaiveTensorFence},
      {"st, then MMA: a barrier", kernel(stored + before + after + then),
       "data race on tensor memory"},
      {"st, then ld", kernel(storeFour + readOut), "It needs a tcgen05.wait::st"},
      {"st, then st", kernel(storeFour + stored), "It needs a tcgen05.wait::st"},
      {"ld, then st", kernel(stored + load + stored), "It needs a tcgen05.wait::ld",
       WaiveTensorLoadWait},
      {"ld, then MMA", kernel(stored + load + handOver + then), "It needs a tcgen05.wait::ld"},
      {"ld, then a use", kernel(stored + load + storeResult), "it needs a tcgen05.wait::ld",
       WaiveTensorLoadWait},
      {"ld, then a use of a copy", kernel(stored + load + "mov.b32 r2, r0; add.u32 r2, r2, 1;"),
       "it needs a tcgen05.wait::ld"},
      {"operands stay until the commit", kernel(overwrite + barrier + fill(0) + finish),
       "an asynchronous read by 'tcgen05.mma"},
      {"operands need a proxy fence", replace(kernel(overwrite + finish), "fence.proxy.async;", ""),
       "no fence.proxy.async"},
      {"no inval under a commit", kernel(commit + invalidate),
       "a use of an mbarrier by 'tcgen05.commit", WaiveLateCommit},
      {"no exit under a commit", kernel(commit),
       "exits while its shared memory may still be in use"},
      {"ld reads what was written", kernel(readOut), "read of uninitialised tensor memory"},
      {"so does an MMA", kernel(then), "read of uninitialised tensor memory"},
      {"D and A are apart", kernel(stored + handOver + mma("r20", "0", "[r20]")),
       "overlaps its own operand"},
  });
  EXPECT_TRUE(gives(blackwell(kernel(load + awaitLoads)), {})) << "an unused load is no fault";
}

TEST(Tcgen05, RulesOfAllocation) {
  string relinquish = "@p7 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;";
  expectReported({
      {"a power of 2", replace(prologue, "+8], 64", "+8], 96"), "must be a power of 2"},
      {"at least 32", replace(prologue, "+8], 64", "+8], 16"), "must be a power of 2"},
      {"no more than before", kernel(barrier + allocate(128)), "must not grow"},
      {"not after relinquishing", kernel(barrier + relinquish + allocate(32)),
       "is allocated after"},
      {"it waits for room", replace(prologue, "+8], 64", "+8], 512") + allocate(32),
       "for free columns"},
      {"by a whole warp", replace(prologue, "tid, 32;", "tid, 16;"), "must execute this together"},
      {"dealloc before the exit", prologue, "no tcgen05.dealloc"},
      {"dealloc once", kernel("") + deallocate, "no allocation of 64 columns"},
      {"dealloc the whole", replace(kernel(""), "r20, 64", "r20, 32"),
       "no allocation of 32 columns"},
      {"dealloc after MMAs", kernel(overwrite), "is deallocated while"},
      {"dealloc after loads", kernel(load), "it needs a tcgen05.wait::ld"},
      {"no use after it", kernel("") + barrier + load, "has not allocated column"},
      {"no store past it", kernel(store("r21+60", 0)), "has not allocated column"},
      {"no MMA past it", kernel(mma("r20+60")), "has not allocated column"},
      {"a warp keeps to its lanes", kernel(replace(load, "r21", "r20")),
       "the warp may use only lanes"},
      {"a warp has one address", kernel("add.u32 r21, r21, tid;" + load), "different addresses"},
  });
}

TEST(Tcgen05, RulesOfDescriptors) {
  auto with = [](uint32_t descriptor) { return kernel(mma("r20", "0", "d0", descriptor)); };
  auto withHigh = [](const string &bits) {
    return replace(kernel(overwrite), "0x4000}", bits + "}");
  };
  expectReported({
      {"M", with(makeDescriptor(256, 8)), "M must be 64 or 128"},
      {"N", with(makeDescriptor(128, 264)), "N must be a multiple of 8 up to 256"},
      {"reserved bits", with(usual | 1 << 23), "must be 0"},
      {"dense", with(usual | 4), "sparse"},
      {"the types of the kind", with(usual | 2 << 7), "no type 3 for A"},
      {"one operand type", with(usual & ~(1 << 7)), "both bf16"},
      {"bf16 sums in f32", with(usual & ~16), "D cannot have the type 0"},
      {"A is K-major in tensor memory", kernel(mma("r20", "0", "[r20+8]", usual | 1 << 15)),
       "must be K-major"},
      {"D's lane", kernel(mma("r20+0x100000")), "D must start at lane 0"},
      {"not Hopper's descriptor", withHigh("0"), "bits 46 to 48"},
      {"a swizzle mode", withHigh("0x60004000"), "no swizzle mode 3"},
      {"32-byte atoms", withHigh("0x20004000"), "MN-major tf32"},
      {"in shared memory", withHigh("0x5000"), "out-of-bounds shared"},
      {"one cta_group", kernel(replace(overwrite, "::1", "::2")), "the same .cta_group"},
      {"no wgmma", wgmmaFence, "needs .target sm_90a"},
      {"a form that is not emulated", "tcgen05.shift.cta_group::1.down [r0];", "is not emulated"},
  });
  EXPECT_TRUE(reports({before}, "needs .target sm_100a"));
}

TEST(Tcgen05, Pairs) {
  string issue =
      "setp.eq.and.u32 leader, rank, 0, leader;" + mma("r20", "0", "d0", makeDescriptor(256, 16));
  string toBoth = replace(commit, ".b64 [mbar]", ".multicast::cluster.b64 [mbar], 3");
  string body = issue + toBoth + awaitPhase(0) + after + readOut;
  EXPECT_TRUE(gives(paired(kernel(body)), all(16, 256)));
  EXPECT_TRUE(
      reports(paired(kernel(issue + commit + handOver + readOut)), "It needs a tcgen05.commit"));
  EXPECT_TRUE(
      reports(paired(kernel(replace(body, "[mbar], 3", "[mbar], 7"))), "outside the cluster"));
  EXPECT_TRUE(reports(paired(prologue + "setp.eq.and.u32 p7, rank, 0, p7;" + deallocate + barrier),
                      "a warp of the peer block"));
  EXPECT_TRUE(reports(blackwell(replace(kernel(""), "::1", "::2")), "an even number of blocks"));
}

TEST(Tcgen05, Scalars) {
  string pairs = "mov.b64 d0, {0f40000000, 0f40400000}; mov.b64 d1, {0f3f800000, 0f40800000};";
  string two = "cvt.u32.u16 r0, h0", nibbles = ".reg .b8 b;";
  std::vector<std::pair<string, uint32_t>> cases{
      {pairs + "fma.rn.f32x2 d0, d0, d1, d1; mov.b64 {r0, _}, d0", all(3)[0]},
      {pairs + "fma.rn.f32x2 d0, d0, d1, d1; mov.b64 {_, r0}, d0", all(16)[0]},
      {pairs + "sub.f32x2 d0, d0, d1; mul.f32x2 d0, d0, d1; mov.b64 {_, r0}, d0", all(-4)[0]},
      {"mov.b16 h0, 0x4000; sub.f32.bf16 r0, h0, 5.0", all(-3)[0]},
      {"mov.b16 h0, 0x4200; fma.rn.f32.f16 r0, h0, h0, 1.0", all(10)[0]},
      {"max.f32 r0, 1.0, 0f7fc00000, 3.0", all(3)[0]},
      {"max.NaN.f32 r0, 1.0, 0f7fc00000, 3.0", 0x7fffffff},
      {"min.abs.f32 r0, -5.0, 4.0, -2.0", all(2)[0]},
      {nibbles + "cvt.rn.satfinite.e2m1x2.f32 b, -100.0, 2.5; cvt.u32.u8 r0, b", 0xf4},
      {nibbles + "cvt.rn.satfinite.e2m1x2.f32 b, 0fffc00000, 0.3; cvt.rn.f16x2.e2m1x2 r0, b",
       0x46003800},
      {"cvt.rp.satfinite.ue8m0x2.f32 h0, 1.5, 2.0;" + two, 0x8080},
      {"cvt.rz.satfinite.ue8m0x2.f32 h0, 1.5, 0.0;" + two, 0x7f00},
      {"cvt.rp.satfinite.ue8m0x2.f32 h0, 0f7f7fffff, 0f7fc00000;" + two, 0xfeff},
      {"mov.b16 h0, 0x8000; cvt.rn.bf16x2.ue8m0x2 r0, h0", 0x40000040}};
  for (const auto &[code, expected] : cases) {
    EXPECT_TRUE(gives(blackwell(code + ";" + storeResult), {expected})) << code;
    EXPECT_TRUE(reports({code + ";"}, "needs .target sm_100")) << code;
  }
}

} // namespace
} // namespace raddle::emulator::test
