// The instructions that came after sm_80.

#include "PTX/Decoder.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace raddle::emulator {

namespace {
/// An opcode matches if each group of `a|b` has one of its words in it.
struct Arrival {
  unsigned architecture;
  const char *groups;
};
} // namespace

static constexpr Arrival arrivals[] = {
    {100, "f32x2|e2m1x2|ue8m0x2"},
    {100, "min|max abs"},
    {100, "cvt tf32 rn|rz satfinite"},
    {90, "elect|getctarank|griddepcontrol|mapa|setmaxnreg|stmatrix|tensormap|wgmma"},
    {90, "bulk|cluster|shared::cluster|tensormap::generic|u16x2|s16x2"},
    {90, "mbarrier try_wait|expect_tx|complete_tx|relaxed"},
    {90, "fence async|acquire|release"},
    {90, "add|sub|mul|set|setp|ex2|tanh|atom|red bf16|bf16x2"},
    {90, "atom|red v2|v4|v8"},
    {90, "min|max relu"},
    {90, "cvt tf32 rn|rz"},
    {90, "cvt bf16 f16|f64|u8|u16|u32|u64|s8|s16|s32|s64|rni|rzi|rmi|rpi"},
    {89, "cvt e4m3x2|e5m2x2"},
};

unsigned findFirstArchitecture(StringRef opcode) {
  llvm::SmallVector<StringRef, 8> words;
  opcode.split(words, '.');
  if (words.front() == "cvt" && words.back() == "bf16" &&
      (llvm::count(words, "bf16") == 2 || llvm::is_contained(words, "ftz")))
    return 90;
  auto isPresent = [&](StringRef group) {
    return llvm::any_of(llvm::split(group, '|'),
                        [&](StringRef word) { return llvm::is_contained(words, word); });
  };
  for (const Arrival &arrival : arrivals)
    if (llvm::all_of(llvm::split(arrival.groups, ' '), isPresent))
      return arrival.architecture;
  return 0;
}

} // namespace raddle::emulator
