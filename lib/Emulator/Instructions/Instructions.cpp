// The table of all instructions.

#include "Instructions/Instructions.h"

namespace raddle::emulator {

const DecodeFunction *findDecodeFunction(llvm::StringRef family) {
  static const InstructionTable table = [] {
    InstructionTable all;
    for (auto *add : {addArithmetic, addBitwise, addComparisons, addControl, addConversions,
                      addCopies, addFloatFunctions, addLoadsAndStores, addMBarrier, addMma,
                      addTcgen05, addWarpCollectives, addWgmma})
      add(all);
    return all;
  }();
  auto found = table.find(family);
  return found == table.end() ? nullptr : &found->second;
}

} // namespace raddle::emulator
