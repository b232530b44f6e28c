// What the files that define instructions share.

#ifndef RADDLE_LIB_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
#define RADDLE_LIB_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H

#include "Machine/Cluster.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle::emulator {

/// By the part of the opcode before its first dot.
using InstructionTable = llvm::StringMap<DecodeFunction>;

void addArithmetic(InstructionTable &table);
void addBitwise(InstructionTable &table);
void addComparisons(InstructionTable &table);
void addControl(InstructionTable &table);
void addConversions(InstructionTable &table);
void addCopies(InstructionTable &table);
void addFloatFunctions(InstructionTable &table);
void addLoadsAndStores(InstructionTable &table);
void addMBarrier(InstructionTable &table);
void addMma(InstructionTable &table);
void addTcgen05(InstructionTable &table);
void addWarpCollectives(InstructionTable &table);
void addWgmma(InstructionTable &table);

enum class FloatOperation : uint8_t { Add, Sub, Mul, Fma, Div, Abs, Neg, Min, Max };
/// The float side of an opcode that also takes integers.
void decodeFloatOperation(Decoder &d, FloatOperation operation);

/// Takes the semantics and the scope. What is not written is as in `implied`.
Ordering takeOrdering(Decoder &d, Ordering implied = {});

/// The forms of `cp` that start with `cp.async.bulk` and move data.
void decodeBulkCopy(Decoder &d);

/// If `from` is the accumulator of a wgmma in flight, has the move happen when its result arrives.
bool deferMove(Warp &warp, LaneMask mask, Slot to, Slot from);

/// Defines the instruction as `result = function(inputs...)` in each lane.
template <typename Function, typename... Inputs>
void defineLanewise(Decoder &d, Slot result, Function function, Inputs... inputs) {
  d.setFlow(Instruction::Flow::Computes);
  d.define([=](Warp &warp, LaneMask mask) {
    uint64_t *out = warp[result];
    [&](const auto *...rows) {
      for (unsigned lane : Lanes{mask})
        out[lane] = function(rows[lane]...);
    }(warp[inputs]...);
  });
}

/// As `defineLanewise`, taking a destination and sources of the given types from the operands.
template <typename Function, typename... Types>
void compute(Decoder &d, Function function, Type resultType, Types... sourceTypes) {
  Slot result = d.dest(resultType);
  std::apply([&](auto... inputs) { defineLanewise(d, result, function, inputs...); },
             std::array{d.source(sourceTypes)...});
}

/// Lifts a function of single elements to a type that may be packed.
template <typename Function>
auto forEachElement(Type type, Function function) {
  return [=](auto... values) -> uint64_t {
    uint64_t result = 0;
    for (unsigned shift = 0; shift < type.totalBits(); shift += type.bits)
      result |= (function(values >> shift...) & lowBits(type.bits)) << shift;
    return result;
  };
}

} // namespace raddle::emulator

#endif // RADDLE_LIB_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
