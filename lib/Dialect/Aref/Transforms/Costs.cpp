// Counts the instructions that each kind of op lowers to, and divides by the target's rates.

#include "raddle/Dialect/Aref/Transforms/Costs.h"

#include "raddle/Dialect/TileGPU/IR/Geometry.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::aref;
using namespace raddle::tilegpu;

/// Instructions for each element: to refine a quotient or a root, and for a polynomial.
static constexpr int64_t kRefinement = 8, kPolynomial = 24;
/// Those of an exponential by a polynomial, at the full rate and at that of comparisons.
static constexpr int64_t kExp2Plain = 7, kExp2Slow = 3;
/// The trips assumed of a loop whose bounds are not constant.
static constexpr int64_t kUnknownTrips = 4;
static constexpr int64_t kLeastValueRegisters = 8;

Cost &Cost::operator+=(const Cost &other) {
  for (auto [own, more] : llvm::zip(cycles, other.cycles))
    own += more;
  latency = std::max(latency, other.latency);
  return *this;
}

int64_t aref::countRegisters(Type type) {
  if (auto future = dyn_cast<FutureType>(type))
    type = future.getValue();
  if (!hasLayout(type))
    return 0;
  int64_t bytes =
      getLayout(type).count(Hardware::Register) * tile::getElementBytes(getElementTypeOrSelf(type));
  return llvm::divideCeilSigned(bytes, 4);
}

bool aref::isSmall(Type type) { return countRegisters(type) < kLeastValueRegisters; }

namespace {
/// Adds up one op's cost. Counts are for each thread of a group.
struct Tally {
  const Target &target;
  Cost cost;

  void add(Unit unit, int64_t count, int64_t rate) {
    cost[unit] += llvm::divideCeilSigned(count * target.getGroupThreads(), rate);
  }
  void addPlain(int64_t count) { add(Unit::Arithmetic, count, target.arithmeticRate); }
  void addSlow(int64_t count) { add(Unit::Arithmetic, count, target.comparisonRate); }
  void addSpecial(int64_t count) { add(Unit::Transcendental, count, target.transcendentalRate); }
  /// Shuffles, and all other moves, take the path to shared memory.
  void addMoves(int64_t words, int64_t latency) {
    add(Unit::SharedMemory, 4 * words, target.sharedRate);
    cost.latency = latency;
  }
  /// Tensor memory has a path of its own, so a move there only takes the group's time.
  void addMoves(Value stored, int64_t words, int64_t latency) {
    if (!isa<TmemType>(stored.getType()))
      return addMoves(words, latency);
    addPlain(words);
    cost.latency = latency;
  }

  void addElementwise(Operation *op, int64_t elements);
  void addReduction(tile::Reduction kind, Type source, int64_t axis, Type result);
};
} // namespace

static int64_t countElements(Type type) {
  return hasLayout(type) ? getLayout(type).count(Hardware::Register) : 0;
}

void Tally::addElementwise(Operation *op, int64_t elements) {
  using namespace arith;
  using namespace math;
  auto moved = static_cast<int64_t>(static_cast<double>(elements) * tile::getPolynomialShare(op));
  addPlain(kExp2Plain * moved);
  addSlow(kExp2Slow * moved);
  if (isa<Exp2Op, ExpOp, DivFOp, SqrtOp, RsqrtOp>(op))
    addSpecial(elements - moved);
  if (isa<TanhOp>(op))
    addSpecial(2 * elements);
  if (isa<AddFOp, SubFOp, MulFOp, FmaOp>(op) &&
      (getElementTypeOrSelf(op->getResult(0)).isF16() ||
       (getElementTypeOrSelf(op->getResult(0)).isBF16() && target.computesInBfloat16)))
    addPlain(elements / 2);
  else if (isa<AddFOp, SubFOp, MulFOp, FmaOp, ExpOp>(op))
    addPlain(elements);
  else if (isa<DivFOp, SqrtOp, RsqrtOp, TanhOp>(op))
    addPlain(kRefinement * elements);
  else if (isa<LogOp, Log2Op, Log1pOp, ErfOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp, FloorDivSIOp,
               CeilDivSIOp, CeilDivUIOp>(op))
    addPlain(kPolynomial * elements);
  else if (isa<TruncFOp>(op))
    addSlow(elements / 2);
  else if (!isa<Exp2Op, BitcastOp, TruncIOp, NegFOp, AbsFOp>(op))
    addSlow(elements);
}

void Tally::addReduction(tile::Reduction kind, Type source, int64_t axis, Type result) {
  int64_t rounds = llvm::Log2_64(getLayout(source).count(Hardware::Lane, static_cast<int>(axis)));
  int64_t steps = countElements(source) + (rounds - 1) * countElements(result);
  if (kind == tile::Reduction::Sum)
    addPlain(steps);
  else
    addSlow(steps);
  addMoves(rounds * countRegisters(result), rounds * target.latencies.shared);
}

static Cost getCost(Region &region, const Target &target, int64_t groups) {
  Cost sum;
  for (Operation &op : region.getOps())
    sum += aref::getCost(&op, target, groups);
  return sum;
}

Cost aref::getCost(Operation *op, const Target &target, int64_t groups) {
  Tally tally{target, {}};
  const Latencies &latencies = target.latencies;
  Type result = op->getNumResults() ? op->getResultTypes()[0] : NoneType::get(op->getContext());
  TypeSwitch<Operation *>(op)
      .Case<MmaOp, TensorDotOp>([&](auto dot) {
        const RegisterLayout &layout = getLayout(dot.getAccumulatorType());
        int64_t steps = llvm::divideCeilSigned(dot.getK(), getInstructionK(target, dot.getB()));
        // The rate is for 16 bits, and an instruction takes as long whatever its type.
        tally.cost[Unit::Matrix] = llvm::divideCeilSigned(
            layout.getExtent(0) * layout.getExtent(1) * steps * (target.matrix.kBytes / 2),
            target.matrix.rate * groups);
        tally.cost.latency = latencies.matrix + (isa<TensorDotOp>(op) ? latencies.barrier : 0);
      })
      .Case([&](WarpDotOp dot) {
        const RegisterLayout &layout = getLayout(result);
        RankedTensorType a = dot.getA().getType();
        int64_t halves = a.getDimSize(1) * tile::getElementBytes(a.getElementType()) / 2;
        tally.cost[Unit::Matrix] = llvm::divideCeilSigned(
            layout.getExtent(0) * layout.getExtent(1) * halves, target.matrix.rate * groups);
      })
      .Case([&](OperandOp operand) {
        if (isa<SharedType>(operand.getSource().getType()))
          tally.addMoves(countRegisters(result), latencies.shared);
      })
      .Case([&](FmaDotOp dot) {
        tally.addPlain(countElements(result) *
                       dot.getB().getType().getShape()[dot.getTransposeB()]);
      })
      .Case([&](FetchOp) { tally.cost.latency = latencies.fetch; })
      .Case([&](StageOp stage) {
        tally.addMoves(stage, countRegisters(stage.getSource().getType()), latencies.barrier);
      })
      .Case<ReadOp, PickOp>([&](auto read) {
        tally.addMoves(read.getSource(), countRegisters(result), latencies.shared);
      })
      .Case([&](ConvertOp convert) {
        if (classifyConversion(getLayout(convert.getSource().getType()), getLayout(result)) !=
            Conversion::Renaming)
          tally.addMoves(countElements(result), latencies.shared);
      })
      .Case([&](tile::RemapOp remap) {
        if (auto moves =
                planRemap(remap, getLayout(remap.getSource().getType()), getLayout(result)))
          for (RegisterMove move : *moves)
            if (!move.staysInLane(target.lanes))
              tally.addMoves(1, latencies.shared);
      })
      .Case<tile::ReduceOp, PartialReduceOp>([&](auto reduce) {
        tally.addReduction(reduce.getKind(), reduce.getSource().getType(),
                           reduce.getAxisAttr().getInt(), result);
      })
      .Case([&](tile::AccessOpInterface access) {
        bool onChip = tile::isOnChip(access.getArray().getType());
        tally.addMoves(countRegisters(access.isWrite() ? op->getOperand(0).getType() : result),
                       onChip || op->use_empty() ? latencies.shared : latencies.global);
      })
      .Case([&](scf::IfOp branch) {
        // A mask is mostly skipped, and a dot mostly taken.
        auto [least, most] =
            std::ranges::minmax({::getCost(branch.getThenRegion(), target, groups),
                                 ::getCost(branch.getElseRegion(), target, groups)},
                                {}, &Cost::getBusy);
        tally.cost = most[Unit::Matrix] ? most : least;
      })
      .Case([&](scf::ForOp loop) {
        std::optional<APInt> trips = loop.getStaticTripCount();
        auto count = trips && !loop->hasAttr(kWhileAttr) ? trips->getLimitedValue(UINT16_MAX)
                                                         : kUnknownTrips;
        tally.cost = ::getCost(loop.getRegion(), target, groups);
        for (int64_t &cycles : tally.cost.cycles)
          cycles = std::min<int64_t>(cycles * static_cast<int64_t>(count), INT32_MAX);
      })
      .Default([&](Operation *) {
        if (op->hasTrait<OpTrait::Elementwise>())
          tally.addElementwise(op, countElements(result));
      });
  return tally.cost;
}
