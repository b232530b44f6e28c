// Roles, rings and turns, and the faults of their protocols.

#include "Harness.h"

#include <set>

using namespace raddle::interpreter;
using Ints = std::vector<int32_t>;

namespace {

constexpr uint64_t kSeeds = 25;

/// A kernel with an array `%out` of i32, and one `aref.parallel` after `setup`.
std::string makeRoles(const std::string &setup, llvm::ArrayRef<std::string> roles) {
  std::string types = R"(
      !out = memref<?xi32>
      !t = tensor<i32>
      !ring = !aref.ring<!t>
      #layout = #tilegpu.registers<2, [lane 2:1, lane 2:0]>
      !a = tensor<2x2xf16, #layout>
      !s = !tilegpu.shared<2x2xf16, inner 1, width 2>
      !d = tensor<2x2xf32, #layout>
      !f = !tilegpu.future<!d>
  )";
  std::vector<std::string> list(roles.size(), "#aref.role<groups = 2>");
  return types + makeKernel("%out: !out", setup + "\naref.parallel [" + llvm::join(list, ", ") +
                                              "] {\n" + llvm::join(roles, "\n}, {\n") + "\n}");
}

std::string makeRing(int depth, const std::string &consumers = "1") {
  return "%ring = aref.create from 0 to [" + consumers + "] depth " + std::to_string(depth) +
         " : !ring\n";
}

/// Puts 0, 1, 2 and 3.
const std::string kProducer = R"(
    scf.for %i = %c0 to %c4 step %c1 {
      aref.put %ring : !ring {
        %n = arith.index_cast %i : index to i32
        %x = tile.broadcast %n : i32 -> !t
        aref.yield %x : !t
      } loc("put")
    })";

/// Stores what it gets from `%out[first]` on.
std::string makeConsumer(const std::string &first) {
  return R"(scf.for %i = %c0 to %c4 step %c1 {
      %borrow, %x = aref.get %ring : !ring loc("get")
      %at = arith.addi %i, )" +
         first + R"( : index
      tile.store %x, %out[%at] : !t -> !out
      aref.consumed %ring, %borrow : !ring
    })";
}

/// The distinct contents of `%out` that the seeds give.
std::set<Ints> getResults(const std::string &kernel, size_t size) {
  std::set<Ints> results;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Ints out(size, -1);
    EXPECT_TRUE(interpret(kernel, {view(out)}, {.seed = seed}).succeeded()) << "seed " << seed;
    results.insert(out);
  }
  return results;
}

void expectFault(const std::string &kernel, llvm::ArrayRef<std::string> messages) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Ints out(8, -1);
    ASSERT_TRUE(interpret(kernel, {view(out)}, {.seed = seed}).failedWith(Status::Fault, messages));
  }
}

TEST(Roles, InterleaveBySeed) {
  auto write = [](const std::string &number) {
    return "%x = arith.constant dense<" + number + "> : !t\ntile.store %x, %out[%c0] : !t -> !out";
  };
  std::string race = makeRoles("", {write("1"), write("2")});
  EXPECT_EQ(getResults(race, 1), (std::set<Ints>{{1}, {2}}));
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    Ints first(1), second(1);
    interpret(race, {view(first)}, {.seed = seed});
    interpret(race, {view(second)}, {.seed = seed});
    EXPECT_EQ(first, second);
  }
}

TEST(Rings, GiveEveryConsumerEverySlotInOrder) {
  for (int depth : {1, 2, 3, 5})
    EXPECT_EQ(getResults(makeRoles(makeRing(depth, "1, 2"),
                                   {kProducer, makeConsumer("%c0"), makeConsumer("%c4")}),
                         8),
              (std::set<Ints>{{0, 1, 2, 3, 0, 1, 2, 3}}));
}

TEST(Rings, HoldAsManySlotsAsTheirDepth) {
  std::string both = kProducer + makeConsumer("%c0");
  EXPECT_EQ(getResults(makeRoles(makeRing(4, "0"), both), 4), (std::set<Ints>{{0, 1, 2, 3}}));
  expectFault(makeRoles(makeRing(3, "0"), both),
              {"deadlock", "put: role 0 waits in 'aref.put' for an empty slot"});
}

/// Keeps each borrow until it has the next.
const std::string kLaggingConsumer = R"(
    %none = ub.poison : !aref.borrow
    %nothing = ub.poison : !t
    scf.for %i = %c0 to %c4 step %c1 iter_args(%held = %none, %old = %nothing)
        -> (!aref.borrow, !t) {
      %borrow, %x = aref.get %ring : !ring loc("get")
      %started = arith.cmpi sgt, %i, %c0 : index
      %kept = scf.if %started -> !aref.borrow {
        tile.store %old, %out[%i] : !t -> !out
        aref.consumed %ring, %held : !ring
        scf.yield %borrow : !aref.borrow
      } else {
        %chosen = arith.select %started, %held, %borrow : !aref.borrow
        scf.yield %chosen : !aref.borrow
      }
      scf.yield %kept, %x : !aref.borrow, !t
    })";

TEST(Rings, LetBorrowsBeCarried) {
  EXPECT_EQ(getResults(makeRoles(makeRing(2), {kProducer, kLaggingConsumer}), 4),
            (std::set<Ints>{{-1, 0, 1, 2}}));
}

TEST(Rings, NameEachRoleInADeadlock) {
  expectFault(
      makeRoles(makeRing(1), {kProducer, kLaggingConsumer}),
      {"put: role 0 waits in 'aref.put'", "get: role 1 waits in 'aref.get' for a full slot"});
  expectFault(makeRoles(makeRing(2, "1, 2"), {kProducer, makeConsumer("%c0"), ""}),
              {"put: role 0 waits", "get: role 1 waits", "role 2 has finished"});
}

void expectConsumerFault(const std::string &body, llvm::ArrayRef<std::string> messages) {
  std::string other = "%other = aref.create from 0 to [1] depth 1 : !ring";
  expectFault(
      makeRoles(makeRing(4) + other, {kProducer, "%borrow, %x = aref.get %ring : !ring\n" + body}),
      messages);
}

TEST(Borrows, EndTheUseOfTheirTiles) {
  expectConsumerFault(
      R"(
      aref.consumed %ring, %borrow : !ring loc("end")
      %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%carried = %x) -> !t {
        scf.yield %carried : !t
      }
      tile.store %y, %out[%c0] : !t -> !out loc("use"))",
      {"use: 'tile.store' op uses a tile after its borrow was consumed", "end: consumed here"});
}

TEST(Borrows, AreConsumedOnceAndInTheirRing) {
  expectConsumerFault(R"(aref.consumed %ring, %borrow : !ring loc("one")
                         aref.consumed %ring, %borrow : !ring loc("two"))",
                      {"two: 'aref.consumed' op consumes a borrow twice", "one: first consumed"});
  expectConsumerFault("aref.consumed %other, %borrow : !ring", {"did not get from this ring"});
  expectConsumerFault("%none = ub.poison : !aref.borrow\naref.consumed %ring, %none : !ring",
                      {"uses a poison value"});
}

/// A consumer that starts the dots `%early`, `%reader` and `%late`, of which one reads a slot.
std::string makeDots(const std::string &beforeConsuming) {
  return makeRoles(R"(%ring = aref.create from 0 to [1] depth 1 : !aref.ring<!s>
                      %a = arith.constant dense<1.0> : !a
                      %zero = arith.constant dense<0.0> : !d)",
                   {R"(aref.put %ring : !aref.ring<!s> {
                         %s = tilegpu.stage %a : !a -> !s
                         aref.yield %s : !s
                       })",
                    R"(%borrow, %s = aref.get %ring : !aref.ring<!s>
                       %copy = tilegpu.read %s : !s -> !a
                       %own = tilegpu.stage %copy : !a -> !s
                       %early = tilegpu.mma %own, %own, %zero : !s, !s, !d -> !f
                       %reader = tilegpu.mma %own, %s, %zero : !s, !s, !d -> !f loc("dot")
                       %late = tilegpu.mma %copy, %own, %zero : !a, !s, !d -> !f
                    )" + beforeConsuming +
                        R"(
                       aref.consumed %ring, %borrow : !aref.ring<!s> loc("end")
                       arith.negf %copy : !a)"});
}

TEST(Borrows, OutlastTheDotsThatReadThem) {
  for (std::string wait : {"", "tilegpu.wait %early : !f"})
    expectFault(makeDots(wait), {"end: 'aref.consumed' op gives back a slot that a dot may still",
                                 "dot: the dot started here"});
  Ints out;
  for (std::string wait : {"tilegpu.wait %reader reading(%s : !s) : !f", "tilegpu.wait %late : !f"})
    EXPECT_TRUE(interpret(makeDots(wait), {view(out)}).succeeded());
}

/// In each of two turns, appends `digit` to the decimal number in `%out[0]`.
std::string makeAppender(const std::string &digit) {
  return "%digit = arith.constant dense<" + digit + R"(> : !t
      %ten = arith.constant dense<10> : !t
      scf.for %i = %c0 to %c2 step %c1 {
        aref.take_turn %turns loc("take")
        %x = tile.load %out[%c0] : !out -> !t
        %y = arith.muli %x, %ten : !t
        %z = arith.subi %y, %digit : !t
        tile.store %z, %out[%c0] : !t -> !out
        aref.pass_turn %turns
      })";
}

TEST(Turns, RotateInTheOrderListed) {
  std::string kernel = makeRoles("%turns = aref.turns among [2, 0, 1]",
                                 {makeAppender("7"), makeAppender("8"), makeAppender("9")});
  EXPECT_EQ(getResults(kernel, 1), (std::set<Ints>{{-1978978}}));
  EXPECT_EQ(getResults(makeRoles("%turns = aref.turns among [0]", makeAppender("7")), 1),
            (std::set<Ints>{{-177}}));
}

TEST(Turns, MustBeTakenAndPassed) {
  std::string turns = "%turns = aref.turns among [0, 1]";
  expectFault(makeRoles(turns, {makeAppender("1"), "aref.take_turn %turns"}),
              {"deadlock", "take: role 0 waits in 'aref.take_turn' for its turn"});
  expectFault(makeRoles(turns, {"aref.take_turn %turns\naref.take_turn %turns", ""}), {"deadlock"});
  expectFault(makeRoles(turns, {"aref.pass_turn %turns", ""}), {"has not taken"});
}

} // namespace
