// The values of %tid and the other special registers.

#include "Machine/Cluster.h"

#include "llvm/ADT/StringSwitch.h"

namespace raddle::emulator {

using VectorRegister = Dim3 (*)(const Warp &, unsigned lane);
using ScalarRegister = uint64_t (*)(const Warp &, unsigned lane);

static VectorRegister findVectorRegister(llvm::StringRef name) {
  return llvm::StringSwitch<VectorRegister>(name)
      .Case("%tid",
            [](const Warp &w, unsigned lane) {
              return w.launch.block.unflatten(w.index * warpSize + lane);
            })
      .Case("%ntid", [](const Warp &w, unsigned) { return w.launch.block; })
      .Case("%ctaid", [](const Warp &w, unsigned) { return w.block.position; })
      .Case("%nctaid", [](const Warp &w, unsigned) { return w.launch.grid; })
      .Case("%clusterid", [](const Warp &w, unsigned) { return w.cluster.position; })
      .Case("%nclusterid", [](const Warp &w, unsigned) { return w.launch.countClusters(); })
      .Case("%cluster_ctaid",
            [](const Warp &w, unsigned) { return w.launch.cluster.unflatten(w.block.rank); })
      .Case("%cluster_nctaid", [](const Warp &w, unsigned) { return w.launch.cluster; })
      .Default(nullptr);
}

static ScalarRegister findScalarRegister(llvm::StringRef name) {
  return llvm::StringSwitch<ScalarRegister>(name)
      .Case("%laneid", [](const Warp &, unsigned lane) -> uint64_t { return lane; })
      .Case("%warpid", [](const Warp &w, unsigned) -> uint64_t { return w.index; })
      .Case("%lanemask_eq", [](const Warp &, unsigned lane) { return uint64_t{1} << lane; })
      .Case("%lanemask_lt", [](const Warp &, unsigned lane) { return lowBits(lane); })
      .Case("%lanemask_le", [](const Warp &, unsigned lane) { return lowBits(lane + 1); })
      .Case("%lanemask_gt", [](const Warp &, unsigned lane) { return ~lowBits(lane + 1); })
      .Case("%lanemask_ge", [](const Warp &, unsigned lane) { return ~lowBits(lane); })
      .Case("%cluster_ctarank", [](const Warp &w, unsigned) -> uint64_t { return w.block.rank; })
      .Case("%cluster_nctarank", [](const Warp &w, unsigned) { return w.launch.cluster.volume(); })
      .Case("%is_explicit_cluster",
            [](const Warp &w, unsigned) -> uint64_t { return w.launch.hasClusters; })
      .Case("%dynamic_smem_size",
            [](const Warp &w, unsigned) -> uint64_t { return w.launch.dynamicSharedBytes; })
      .Case("%nsmid", [](const Warp &w, unsigned) -> uint64_t { return w.launch.options.sms; })
      .Case("%smid",
            [](const Warp &w, unsigned) -> uint64_t {
              return w.block.position.x % w.launch.options.sms;
            })
      .Default(nullptr);
}

SpecialRegister findSpecialRegister(llvm::StringRef name) {
  if (ScalarRegister scalar = findScalarRegister(name))
    return scalar;
  auto [stem, component] = name.split('.');
  VectorRegister vector = findVectorRegister(stem);
  if (!vector || component.size() != 1 || component[0] < 'x' || component[0] > 'z')
    return nullptr;
  unsigned axis = component[0] - 'x';
  return [=](const Warp &warp, unsigned lane) { return vector(warp, lane)[axis]; };
}

} // namespace raddle::emulator
