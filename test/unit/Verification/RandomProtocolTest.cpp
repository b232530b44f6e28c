// Whatever the protocol verifier accepts runs in the interpreter, once its stages are expanded.

#include "Harness.h"

#include "raddle/Compiler/Pipelines.h"
#include "raddle/Interpreter/Interpreter.h"

#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <random>

using namespace mlir;
using namespace raddle;
using llvm::formatv;

static constexpr const char *kPrelude = R"(
!s = !tilegpu.shared<64x16xbf16, inner 1, width 16>
!b = !tilegpu.shared<8x16xbf16, inner 1, width 16>
!acc = tensor<64x8xf32, #tilegpu.registers<2, [reg 2:1, lane 4:1, lane 8:0, reg 2:0, warp 4:0]>>
!f = !tilegpu.future<!acc>
!ring = !aref.ring<!s>
!array = memref<64x16xbf16>
func.func @random(%array: !array, %n: index, %m: index) {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%zero = arith.constant dense<0.0> : !acc
%a = tilegpu.fetch threads %array[%c0, %c0] : !array -> !s
%b = tilegpu.fetch threads %array[%c0, %c0] : !array -> !b
%turns = aref.turns among [0, 1]
)";

namespace {
/// Writes three roles with the same tree and balanced bodies, in random orders and stages, and now
/// and then makes a mistake.
class Generator {
public:
  explicit Generator(unsigned seed) : random(seed) {}

  std::string generate() {
    std::string text = kPrelude;
    for (auto [index, ring] : llvm::enumerate(rings)) {
      ring = {pick(kRoles), {pick(kRoles)}};
      if (oneIn(3))
        ring.consumers.push_back((ring.consumers[0] + 1) % kRoles);
      text += formatv("%r{0} = aref.create from {1} to [{2:$[, ]}] depth {3} : !ring\n", index,
                      ring.producer, llvm::make_range(ring.consumers.begin(), ring.consumers.end()),
                      1 + pick(4));
    }
    Body body;
    addLoop(body, 0);
    text += "aref.parallel [#aref.role<groups = 1>, #aref.role<groups = 1>, "
            "#aref.role<groups = 1>] {\n";
    return text + llvm::join(print(body, false), "}, {\n") + "}\nreturn\n}\n";
  }

private:
  static constexpr unsigned kRoles = 3;
  struct Ring {
    unsigned producer;
    std::vector<unsigned> consumers;
  };
  /// An op is `head`, its place, then `tail`.
  struct Line {
    std::string head, tail;
    unsigned stage, order;
  };
  using Body = std::array<std::vector<Line>, kRoles>;
  using Texts = std::array<std::string, kRoles>;

  unsigned pick(unsigned count) { return random() % count; }
  bool oneIn(unsigned count) { return pick(count) == 0; }
  std::string fresh() { return "%v" + std::to_string(names++); }

  /// Each op of a chain mostly runs after the one before it.
  void add(std::vector<Line> &lines, Line &time, std::string head, std::string tail = "") {
    if (oneIn(80))
      time.stage = 0;
    else if (oneIn(4) && time.stage < 3)
      ++time.stage;
    time.order += 1 + pick(3);
    lines.push_back({std::move(head), std::move(tail), time.stage, time.order});
  }
  Line start() { return {"", "", pick(2), pick(8)}; }

  void addPut(Body &body, Line &time, unsigned ring) {
    add(body[rings[ring].producer], time, formatv("aref.put %r{0}", ring),
        ": !ring { aref.yield %a : !s }");
  }

  void addUse(std::vector<Line> &lines, Line &time, unsigned ring, const std::string &borrow) {
    std::string future = fresh();
    bool dot = oneIn(2);
    if (dot)
      add(lines, time, formatv("{0} = tilegpu.mma {1}_tile, %b transposed, %zero", future, borrow),
          ": !s, !b, !acc -> !f");
    if (dot && !oneIn(30))
      add(lines, time, formatv("{0} = tilegpu.wait {1}", fresh(), future), ": !f");
    if (!oneIn(80))
      add(lines, time, formatv("aref.consumed %r{0}, {1}", ring, borrow), ": !ring");
  }

  std::string addGet(std::vector<Line> &lines, Line &time, unsigned ring) {
    std::string borrow = fresh();
    add(lines, time, formatv("{0}, {0}_tile = aref.get %r{1}", borrow, ring), ": !ring");
    return borrow;
  }

  void addTransfer(Body &body) {
    unsigned ring = pick(rings.size());
    Line put = start();
    if (!oneIn(80))
      addPut(body, put, ring);
    for (unsigned role : rings[ring].consumers) {
      Line time = oneIn(5) ? start() : put;
      addUse(body[role], time, ring, addGet(body[role], time, ring));
    }
  }

  void addTurn(Body &body) {
    Line time = start();
    for (unsigned role : {0, 1}) {
      add(body[role], time, "aref.take_turn %turns");
      add(body[role], time, "aref.pass_turn %turns");
    }
  }

  void addGuard(Body &body, unsigned level, const std::string &counter) {
    Texts yes = print(makeBody(level + 1, counter), false);
    Texts no = print(oneIn(2) ? Body() : makeBody(level + 1, counter), false);
    Line at = start();
    for (unsigned role = 0; role < kRoles; ++role) {
      std::string odd = fresh();
      body[role].push_back({formatv("{0} = arith.index_cast {1}", odd, oneIn(40) ? "%m" : counter),
                            ": index to i1", 0, 0});
      body[role].push_back(at);
      body[role].back().head = "scf.if " + odd + " {\n" + yes[role] + "} else {\n" + no[role] + "}";
    }
  }

  /// The consumers of one ring may carry a borrow through the loop.
  void addLoop(Body &body, unsigned level) {
    std::string counter = fresh(), bound = level == 0 || oneIn(2) ? "%n" : "%m";
    Body inner = makeBody(level + 1, counter);
    unsigned ring = pick(rings.size());
    bool carries = oneIn(4);
    Line before = start(), within = start();
    if (carries) {
      addPut(body, before, ring);
      addPut(inner, within, ring);
    }
    for (unsigned role = 0; role < kRoles; ++role) {
      Line outside = before, inside = within;
      std::string loop =
          formatv("scf.for {0} = %c0 to {1} step %c1 ", counter, oneIn(60) ? "%c1" : bound);
      if (!carries || !llvm::is_contained(rings[ring].consumers, role)) {
        add(body[role], outside, loop + "{\n" + print(inner, true)[role] + "}");
        continue;
      }
      std::string first = addGet(body[role], outside, ring), held = fresh(), last = fresh();
      std::string next = addGet(inner[role], inside, ring);
      addUse(inner[role], inside, ring, held);
      add(body[role], outside,
          formatv("{0}, {0}_tile = {1} iter_args({2} = {3}, {2}_tile = {3}_tile) -> "
                  "(!aref.borrow, !s) {{\n{4}scf.yield {5}, {5}_tile : !aref.borrow, !s\n}",
                  last, loop, held, first, print(inner, true)[role], oneIn(20) ? held : next));
      addUse(body[role], outside, ring, last);
    }
  }

  Body makeBody(unsigned level, const std::string &counter) {
    Body body;
    for (unsigned items = 1 + pick(level == 1 ? 3 : 2); items > 0; --items) {
      unsigned kind = pick(level == 1 ? 7 : 5);
      if (kind < 4)
        addTransfer(body);
      else if (kind == 4)
        addTurn(body);
      else if (kind == 5)
        addGuard(body, level, counter);
      else
        addLoop(body, level);
    }
    return body;
  }

  static Texts print(const Body &body, bool staged) {
    Texts texts;
    for (auto [lines, text] : llvm::zip(body, texts))
      for (const Line &line : lines)
        text += formatv("{0} {{aref.place = #aref.place<stage = {1}, order = {2}>} {3}\n",
                        line.head, staged ? line.stage : 0, line.order, line.tail);
    return texts;
  }

  std::mt19937 random;
  std::array<Ring, 3> rings;
  unsigned names = 0;
};

class RandomProtocol : public VerificationTest {
protected:
  bool runs(ModuleOp module) {
    std::vector<uint16_t> elements(64 * 16);
    interpreter::Array array{elements.data(), {64, 16}, {16, 1}};
    for (int64_t trips = 0; trips <= 6; ++trips)
      for (uint64_t seed = 0; seed < 3; ++seed)
        if (interpreter::run(module, {array, trips, static_cast<int64_t>((trips + 2 * seed) % 7)},
                             {.seed = seed}) != interpreter::Status::Success)
          return false;
    return true;
  }
};
} // namespace

TEST_F(RandomProtocol, WhatIsProvedNeverFaults) {
  // Each round of --gtest_repeat takes new programs.
  static unsigned seed = 0;
  constexpr int kPrograms = 150;
  int proved = 0, rejected = 0, faulty = 0;
  for (int count = 0; count < kPrograms; ++count) {
    diagnostics.clear();
    std::string text = Generator(seed++).generate();
    OwningOpRef<ModuleOp> module = parse(text);
    ASSERT_TRUE(module) << diagnostics << text;
    bool accepted = succeeded(runPasses(*module, addProofPasses));
    // Times that run a value's use before its definition are for the expansion to refuse.
    if (failed(runPasses(*module, addPipelinePasses)))
      continue;
    if (accepted) {
      ++proved;
      ASSERT_TRUE(runs(*module)) << diagnostics << text;
      ASSERT_TRUE(succeeded(runPasses(*module, addProofPasses))) << diagnostics << text;
    } else {
      ++rejected;
      faulty += !runs(*module);
    }
  }
  EXPECT_GT(proved, kPrograms / 6);
  EXPECT_GT(rejected, kPrograms / 5);
  EXPECT_GT(faulty, rejected * 3 / 4) << "most of what is rejected should really be wrong";
}
