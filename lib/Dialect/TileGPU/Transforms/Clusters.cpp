// Clusters along the axis on which neighbours share the most loads.

#include "Clusters.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"
#include "raddle/Dialect/TileGPU/IR/Geometry.h"
#include "raddle/Support/Int.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Larger clusters leave processors idle, since a cluster cannot straddle their groups.
static constexpr unsigned kDefaultCluster = 2;

/// The bytes that neighbouring tiles along `axis` both load, in one step of their loops with dots.
static int64_t getSharedBytes(tile::GridOp grid, size_t axis) {
  SmallVector<Value> seeds = getItems(grid);
  seeds.push_back(grid.getBody()->getArgument(axis));
  Variance variance(seeds);
  int64_t bytes = 0;
  grid.walk([&](tile::LoadOp load) {
    auto loop = load->getParentOfType<scf::ForOp>();
    RankedTensorType type = load.getType();
    if (loop && contains<tile::DotOp>(loop) && variance.isUniform(load) && type.getRank() == 2 &&
        tile::isAligned(load.getArray().getType()) && getContiguousAxis(load) &&
        !isWritten(load.getArray()) && load.getRows().empty())
      bytes += type.getNumElements() * tile::getElementBytes(type.getElementType());
  });
  return bytes;
}

FailureOr<Cluster> tilegpu::chooseCluster(tile::GridOp grid, const Target &target) {
  Cluster cluster;
  int64_t most = 0;
  for (size_t axis = 0; axis < grid.getSteps().size(); ++axis) {
    if (int64_t bytes = getSharedBytes(grid, axis); bytes > most) {
      most = bytes;
      cluster.axis = axis;
    }
  }
  // A block without a tile reads no written array, and could wait for ever on what it read instead.
  bool mayHang = !getItems(grid).empty() && grid.walk([](scf::ForOp loop) -> WalkResult {
                                                  return failure(loop->hasAttr(kWhileAttr));
                                                })
                                                .wasInterrupted();
  // The tiles of an inner grid are often too few to pair up.
  bool pays = most && !mayHang && target.maxCluster > 1 && isa<func::FuncOp>(grid->getParentOp());
  cluster.size = getMapping(grid).getCluster().value_or(pays ? kDefaultCluster : 1);
  if (cluster.size > 1 && mayHang)
    return grid.emitError("the mapping asks for clusters, but a kernel with a while loop and "
                          "scalars taken from tiles cannot have them");
  if (cluster.size > target.maxCluster)
    return grid.emitError("the mapping asks for clusters of ")
           << cluster.size << " blocks, but " << target.name << " allows " << target.maxCluster;
  return cluster;
}

SmallVector<Value> tilegpu::getBlockScalars(Operation *kernel) {
  SmallVector<Value> ranks = getItems(kernel);
  kernel->walk([&](ClusterRankOp rank) { ranks.push_back(rank); });
  return ranks;
}

/// Runs `op` only if `active`; its results are zero otherwise.
static void guard(Operation *op, Value active) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  bool used = !op->use_empty();
  auto branch =
      scf::IfOp::create(builder, used ? TypeRange(op->getResults()) : TypeRange(), active, used);
  // The guard takes the op's time in the schedule, and the op keeps its role.
  aref::Place place = aref::getPlace(op);
  aref::setPlace(branch, {{}, place.stage, place.order, {}, {}});
  aref::setPlace(op, {place.role, {}, {}, {}, {}});
  op->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
  if (!used)
    return;
  op->replaceAllUsesWith(branch);
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(builder, op->getResults());
  builder.setInsertionPointToEnd(branch.elseBlock());
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(op->getResultTypes()[0]));
  scf::YieldOp::create(builder, zero);
}

void tilegpu::guardWrittenArrays(Block *body, Value active) {
  body->walk([&](tile::AccessOpInterface access) {
    if (!isWritten(access.getArray()) || tile::isOnChip(access.getArray().getType()))
      return;
    auto load = dyn_cast<tile::LoadOp>(*access);
    if (!load || load.getOffsets().empty())
      return guard(access, active);
    // A load from far outside the array touches nothing.
    ImplicitLocOpBuilder builder(load.getLoc(), load);
    OpOperand &offset = load.getOffsetsMutable()[0];
    offset.set(Int(builder, active).select({builder, offset.get()}, INT64_MIN / 2));
  });
}
