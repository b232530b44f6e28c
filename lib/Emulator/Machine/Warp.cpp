// Executes a warp's instructions, parting and rejoining its lanes at branches.

#include "Machine/Warp.h"

#include "Machine/Cluster.h"
#include "Machine/Memory.h"
#include "Sanitizer/TensorShadow.h"
#include "Sanitizer/Warpgroups.h"
#include "raddle/Emulator/Traffic.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle::emulator {

std::string Actor::describe() const {
  return llvm::formatv("{0} in warp {1} of block {2}", warp->launch.kernel.describe(*instruction),
                       warp->index, warp->block.position.str());
}

void Actor::fault(const llvm::Twine &message) const {
  if (!warp->launch.failed())
    warp->launch.fail(message + "\n  by " + describe());
}

void Actor::suspect(llvm::function_ref<std::string()> getMessage) const {
  if (warp->launch.suspicion.empty())
    warp->launch.suspicion = getMessage() + "\n  by " + describe();
}

Warp::Warp(Block &block, unsigned index)
    : block(block), cluster(block.cluster), launch(cluster.launch), index(index),
      width(launch.chip.lanes),
      live(lowBits(launch.block.volume() - uint64_t{index} * width) & lowBits(width)),
      local(size_t{launch.kernel.localBytes} * width), registerBudget(launch.entryRegisters()),
      registers(size_t{launch.kernel.slotCount} * width, poison) {
  if (!local.empty())
    fillWithPoison(local.data(), local.size());
  for (const Kernel::Constant &constant : launch.kernel.constants)
    std::fill_n((*this)[constant.slot], width,
                constant.isSharedAddress ? makeSharedAddress(block.rank, constant.value)
                                         : constant.value);
  for (const auto &[slot, special] : launch.kernel.specials)
    for (unsigned lane = 0; lane < width; ++lane)
      (*this)[slot][lane] = special(*this, lane);
  paths.push_back({.lanes = live});
  if (launch.options.sanitize)
    timeline = std::make_unique<Timeline>(cluster.firstRow +
                                              block.rank * launch.countWarpsPerBlock() + index,
                                          launch.countWarpsPerCluster(), lowBits(width));
}

LaneMask Warp::test(Predicate predicate) {
  const uint64_t *values = (*this)[predicate.slot];
  LaneMask mask = 0;
  for (unsigned lane = 0; lane < width; ++lane)
    mask |= static_cast<LaneMask>(values[lane] & 1) << lane;
  return predicate.negated ? mask ^ lowBits(width) : mask;
}

bool Warp::requireAllLanes(LaneMask mask) {
  if (mask != lowBits(width))
    fault(llvm::formatv("the instruction needs all {0} lanes, but has only {1:x8}", width, mask));
  return mask == lowBits(width);
}

void Warp::suspend(Wait wait) {
  if (!wait.isOver())
    requestedWait = std::move(wait);
}

bool Warp::isRunnable() {
  bool runnable = false;
  for (Path &path : paths) {
    if (path.state == Path::Suspended && path.wait.isOver())
      path.state = Path::Ready;
    runnable |= path.state == Path::Ready;
  }
  return runnable;
}

unsigned Warp::run(unsigned limit) {
  // Paths take turns, so that a spinning one cannot starve the rest.
  auto first = llvm::find_if(paths, [](const Path &path) { return path.state == Path::Ready; });
  Path path{first->pc, first->lanes};
  paths.erase(first);

  unsigned count = 0;
  for (; count < limit && path.lanes && path.state == Path::Ready && !launch.failed(); ++count) {
    ++cluster.clock;
    step(path);
  }
  if (path.lanes)
    paths.push_back(std::move(path));

  // Lanes may be spinning on something that those waiting to reconverge have yet to do.
  // An AMD wave has one program counter, and would spin for ever.
  constexpr unsigned patience = 512;
  if (!joins.empty() && !launch.chip.isAmd() && ++turnsSinceJoin > patience)
    abandonJoins();
  resolveStandstill();
  return count;
}

void Warp::step(Path &path) {
  if (!paths.empty() || !joins.empty()) {
    reconverge(path);
    if (path.state != Path::Ready)
      return;
  }
  const Instruction &instruction = launch.kernel.code[path.pc];
  current = &instruction;
  LaneMask mask = path.lanes;
  if (instruction.guard && !undefined.isEmpty())
    undefined.checkUse(actor(), *instruction.guard, mask);
  if (instruction.guard)
    mask &= test({*instruction.guard, instruction.guardNegated});
  if (!mask) {
    ++path.pc;
    return;
  }
  if (instruction.together != Instruction::Together::Any && !gather(path, mask))
    return;
  if (timeline && wgmma.isBusy())
    checkRegistersInFlight(actor());
  if (timeline && wgmma.fences)
    noteRegisterTouches(actor());
  if (timeline && tensor)
    checkLoadedRegisters(actor());

  if (!undefined.isEmpty())
    undefined.execute(actor(), mask);
  else if (instruction.execute)
    instruction.execute(*this, mask);
  if (launch.banks)
    launch.banks->finishInstruction(instruction);
  if (TrafficCounter *traffic = TrafficCounter::current())
    traffic->finishInstruction();
  if (instruction.kind == Instruction::Kind::Branch)
    return branch(path, mask);
  if (instruction.kind == Instruction::Kind::Exit)
    return exit(path, mask);
  ++path.pc;
  if (!requestedWait)
    return;
  if (mask != path.lanes) {
    expectJoin(path.pc, path.lanes);
    paths.push_back({path.pc, path.lanes & ~mask});
  }
  polled |= requestedWait->mayTimeOut ? mask : 0;
  path = {path.pc, mask, Path::Suspended, std::move(*requestedWait)};
  requestedWait.reset();
}

void Warp::reconverge(Path &path) {
  llvm::erase_if(paths, [&](const Path &other) {
    bool merges = other.pc == path.pc && other.state != Path::Suspended;
    path.lanes |= merges ? other.lanes : 0;
    return merges;
  });
  llvm::erase_if(joins, [&](const Join &join) {
    if (join.pc != path.pc || !(join.lanes & path.lanes))
      return false;
    bool complete = !(join.lanes & live & ~path.lanes);
    if (complete)
      turnsSinceJoin = 0;
    else
      path.state = Path::Joining;
    return complete;
  });
}

bool Warp::gather(Path &path, LaneMask mask) {
  LaneMask needed = live;
  if (current->together == Instruction::Together::Members) {
    needed = 0;
    for (unsigned lane : Lanes{mask}) {
      LaneMask members = read32(current->members, lane);
      if (!(members >> lane & 1))
        fault(llvm::formatv("lane {0} is not in its own member mask {1:x8}", lane, members));
      needed |= members & live;
    }
  }
  if (needed & path.lanes & ~mask)
    fault(llvm::formatv("lanes {0:x8} must execute this together, but the guard holds only in "
                        "{1:x8}",
                        needed, mask));
  else if (needed & ~mask)
    path.state = Path::Gathering;
  return !(needed & ~mask);
}

void Warp::expectJoin(unsigned pc, LaneMask lanes) {
  auto covers = [&](const Join &join) { return join.pc == pc && !(lanes & ~join.lanes); };
  if (pc != Instruction::noJoin && llvm::none_of(joins, covers))
    joins.push_back({pc, lanes});
}

void Warp::branch(Path &path, LaneMask mask) {
  const Instruction &instruction = *current;
  llvm::SmallVector<Join, 2> ways;
  if (mask != path.lanes)
    ways.push_back({path.pc + 1, path.lanes & ~mask});
  if (instruction.reads.empty()) {
    ways.push_back({instruction.targets.front(), mask});
  } else {
    for (unsigned lane : Lanes{mask}) {
      uint32_t choice = read32(instruction.reads.front(), lane);
      if (choice >= instruction.targets.size())
        return fault(llvm::formatv("there is no branch target number {0}", choice));
      unsigned target = instruction.targets[choice];
      auto *way = llvm::find_if(ways, [&](const Join &known) { return known.pc == target; });
      (way == ways.end() ? ways.emplace_back(Join{target, 0}) : *way).lanes |= onlyLane(lane);
    }
  }
  for (const Join &way : ways) {
    if (way.pc > path.pc || !launch.spins.isWatching())
      continue;
    laps.note(launch.spins, path.pc, way.lanes, registers, width);
    polling = (polling & ~way.lanes) | (polled & way.lanes);
    polled &= ~way.lanes;
  }
  if (ways.size() > 1) {
    expectJoin(instruction.join, path.lanes);
    std::swap(ways.front(), ways[launch.random(ways.size())]);
    for (const Join &way : llvm::drop_begin(ways))
      paths.push_back({way.pc, way.lanes});
  }
  path.pc = ways.front().pc;
  path.lanes = ways.front().lanes;
}

void Warp::exit(Path &path, LaneMask mask) {
  live &= ~mask;
  path.lanes &= ~mask;
  ++path.pc;
  // Nobody waits for a lane that has exited.
  wake(Path::Joining);
  wake(Path::Gathering);
  block.noteExit(actor(), mask);
}

bool Warp::wake(Path::State state) {
  bool woke = false;
  for (Path &path : paths) {
    if (path.state == state && (state != Path::Suspended || path.wait.mayTimeOut)) {
      path.state = Path::Ready;
      woke = true;
    }
  }
  return woke;
}

bool Warp::abandonJoins() {
  joins.clear();
  turnsSinceJoin = 0;
  return wake(Path::Joining);
}

bool Warp::timeOutPolls() { return wake(Path::Suspended); }

bool Warp::isStuck() {
  isRunnable();
  LaneMask circling = laps.findCircling(launch.spins);
  return llvm::all_of(paths, [&](const Path &path) {
    if (path.state == Path::Gathering || (path.state == Path::Suspended && !path.wait.mayTimeOut))
      return true;
    if (path.state == Path::Joining && launch.chip.isAmd())
      return true;
    // Lanes that poll count only while they sleep, when a report can name their mbarrier.
    return !(path.lanes & ~circling) && (path.state == Path::Suspended || !(path.lanes & polling));
  });
}

/// Handles a warp whose lanes all wait for each other.
void Warp::resolveStandstill() {
  auto waitsForLanes = [](const Path &path) {
    return path.state == Path::Joining || path.state == Path::Gathering;
  };
  if (paths.empty() || !llvm::all_of(paths, waitsForLanes) || abandonJoins())
    return;
  const Path &path = paths.front();
  Actor{this, &launch.kernel.code[path.pc]}.fault(
      llvm::formatv("only lanes {0:x8} reach an instruction that the warp must execute together; "
                    "others are at {1}",
                    path.lanes, launch.kernel.describe(launch.kernel.code[paths.back().pc])));
}

std::vector<std::string> Warp::describePaths() const {
  std::vector<std::string> entries;
  for (const Path &path : paths) {
    bool suspended = path.state == Path::Suspended;
    std::string text = paths.size() > 1 ? llvm::formatv("lanes {0:x8} ", path.lanes).str() : "";
    text += path.state == Path::Ready ? "running at " : "waiting at ";
    text += launch.kernel.describe(launch.kernel.code[suspended ? path.pc - 1 : path.pc]);
    if (path.state != Path::Ready)
      text += " for " + (suspended ? path.wait.describe() : "the other lanes");
    entries.push_back(std::move(text));
  }
  return entries;
}

} // namespace raddle::emulator
