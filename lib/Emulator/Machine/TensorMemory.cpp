// Allocates tensor memory, and chooses when the work on it happens.

#include "Machine/TensorMemory.h"

#include "Machine/Cluster.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace raddle::emulator {

constexpr uint32_t allocationUnit = 32;

std::string describeTensorAddress(uint32_t address) {
  return formatv("tensor memory at lane {0}, column {1}", getTensorLane(address),
                 getTensorColumn(address));
}

TensorMemory &TensorMemory::get(Block &block) {
  if (!block.tensorMemory)
    block.tensorMemory = std::make_shared<TensorMemory>(block);
  return *block.tensorMemory;
}

// Other blocks of the multiprocessor may hold columns, so an allocation need not start at 0.
TensorMemory::TensorMemory(Block &block)
    : block(block), cells(size_t{tensorLanes} * tensorColumns, static_cast<uint32_t>(poison)),
      origin(block.rank % 2 ? get(block.cluster.blocks[block.rank - 1]).origin
                            : block.cluster.launch.random(tensorColumns)) {
  if (block.cluster.launch.options.sanitize)
    shadow = std::make_unique<TensorShadow>(block);
}

bool TensorMemory::mayAllocate(const Actor &actor, uint32_t columns) const {
  if (columns < allocationUnit || columns > tensorColumns || !std::has_single_bit(columns))
    actor.fault(formatv("cannot allocate {0} columns of tensor memory: it must be a power of 2 "
                        "from 32 to 512",
                        columns));
  else if (columns > lastColumns)
    actor.fault(formatv("cannot allocate {0} columns of tensor memory after {1}: the number must "
                        "not grow",
                        columns, lastColumns));
  else if (relinquisher)
    actor.fault("tensor memory is allocated after " + relinquisher->describe());
  return !actor.warp->launch.failed();
}

std::optional<uint32_t> TensorMemory::allocate(const Actor &actor, uint32_t columns) {
  for (uint32_t tried = 0; tried < tensorColumns; tried += columns) {
    uint32_t first = (origin + tried) % tensorColumns / columns * columns;
    if (llvm::any_of(allocations, [&](const auto &other) {
          return other.first < first + columns && first < other.first + other.second.columns;
        }))
      continue;
    allocations.insert({first, {columns, actor}});
    lastColumns = columns;
    for (unsigned lane = 0; lane < tensorLanes; ++lane)
      std::fill_n(getLane(lane) + first, columns, static_cast<uint32_t>(poison));
    return first;
  }
  return std::nullopt;
}

void TensorMemory::deallocate(const Actor &actor, uint32_t address, uint32_t columns) {
  auto found = allocations.find(address);
  if (found == allocations.end() || found->second.columns != columns)
    return actor.fault(formatv("no allocation of {0} columns starts in {1}", columns,
                               describeTensorAddress(address)));
  if (shadow)
    shadow->release(actor, {allBands, address, columns});
  allocations.erase(found);
  block.cluster.noteSynchronization();
}

void TensorMemory::checkExit(const Actor &actor) const {
  if (!allocations.empty())
    actor.fault("the block exits with no tcgen05.dealloc for the tensor memory of " +
                allocations.begin()->second.owner.describe());
}

bool TensorMemory::access(const TensorStepRef &step, TensorRegion region, Access kind) {
  uint32_t reached = region.column, end = region.column + region.columns;
  for (const auto &[first, allocation] : allocations)
    if (first <= reached && reached < first + allocation.columns)
      reached = first + allocation.columns;
  if (reached < end)
    step->actor.fault(formatv("out-of-bounds access to columns {0} to {1} of tensor memory: block "
                              "{2} has not allocated column {3}",
                              region.column, end - 1, block.position.str(), reached));
  else if (shadow)
    shadow->touch(step, region, kind);
  return !block.cluster.launch.failed();
}

void TensorMemory::finish(TensorOperation &operation) {
  if (!operation.action)
    return;
  for (const std::shared_ptr<TensorOperation> &earlier : operations) {
    if (earlier.get() == &operation)
      break;
    if (earlier->action && earlier->step.isPipelinedWith(operation.step))
      finish(*earlier);
  }
  std::exchange(operation.action, nullptr)();
}

void TensorMemory::issue(TensorOperation operation) {
  while (!operations.empty() && !operations.front()->action)
    operations.pop_front();
  operations.push_back(std::make_shared<TensorOperation>(std::move(operation)));
  block.cluster.defer([this, issued = operations.back()] { finish(*issued); });
}

} // namespace raddle::emulator
