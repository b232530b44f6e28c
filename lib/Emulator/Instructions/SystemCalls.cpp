// What the system provides to kernels: the functions behind printf and assert, and clocks.

#include "Instructions/Instructions.h"
#include "Machine/Memory.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Regex.h"

#include <cstdio>
#include <cstring>

using llvm::StringRef;

namespace raddle::emulator {

/// 0 after a fault.
static uint64_t load(Warp &warp, unsigned lane, Space space, uint64_t address, unsigned bytes) {
  uint64_t value = 0;
  if (Place place = locate(warp.actor(), lane, space, address, bytes, bytes))
    std::memcpy(&value, place.data, bytes);
  return value;
}

static uint64_t loadArgument(Warp &warp, unsigned lane, Address argument, unsigned bytes = 8) {
  return load(warp, lane, argument.space, warp.evaluate(argument, lane), bytes);
}

static std::string loadString(Warp &warp, unsigned lane, uint64_t address) {
  if (!address)
    return "(null)";
  std::string text;
  while (uint64_t character = load(warp, lane, Space::Generic, address++, 1))
    text += static_cast<char>(character);
  return text;
}

/// Appends to `text`, and returns how many values `format` took from the list at `values`.
static unsigned formatValues(Warp &warp, unsigned lane, StringRef format, uint64_t values,
                             std::string &text) {
  static const llvm::Regex conversion(
      "^(%[-+ #0]*[0-9]{0,4}(\\.[0-9]{0,4})?)(hh?|ll?|z)?([cdiouxXpeEfFgGaAs])");
  llvm::raw_string_ostream out(text);
  unsigned count = 0;
  auto take = [&](unsigned bytes) {
    ++count;
    values = llvm::alignTo(values, bytes) + bytes;
    return load(warp, lane, Space::Generic, values - bytes, bytes);
  };
  while (!format.empty()) {
    llvm::SmallVector<StringRef> parts;
    if (format.front() != '%' || !conversion.match(format, &parts)) {
      out << format.front();
      format = format.drop_front(format.starts_with("%%") ? 2 : 1);
      continue;
    }
    format = format.drop_front(parts[0].size());
    StringRef length = parts[3], kind = parts[4];
    auto print = [&](StringRef hostLength, auto value) {
      out << llvm::format((parts[1] + hostLength + kind).str().c_str(), value);
    };
    if (kind == "s")
      print("", loadString(warp, lane, take(8)).c_str());
    else if (kind == "p")
      out << llvm::format_hex(take(8), 0);
    else if (StringRef("eEfFgGaA").contains(kind))
      print("", std::bit_cast<double>(take(8)));
    else if (kind == "c")
      print("", static_cast<int>(take(4)));
    else if (length.empty() || length.front() == 'h')
      print(length, static_cast<int>(take(4)));
    else
      print("ll", static_cast<long long>(take(8)));
  }
  return count;
}

static void decodePrint(Decoder &d) {
  Address result = d.address(Space::Local), format = d.address(Space::Local),
          values = d.address(Space::Local);
  d.define([=](Warp &warp, LaneMask mask) {
    for (unsigned lane : Lanes{mask}) {
      std::string text, pattern = loadString(warp, lane, loadArgument(warp, lane, format));
      uint32_t count = formatValues(warp, lane, pattern, loadArgument(warp, lane, values), text);
      Place place = access(warp, lane, result, sizeof count, Access::Write);
      if (warp.launch.failed())
        return;
      std::memcpy(place.data, &count, sizeof count);
      std::fwrite(text.data(), 1, text.size(), stdout);
    }
    std::fflush(stdout);
  });
}

static void decodeAssertionFailure(Decoder &d) {
  enum { Condition, File, Line, Function, CharacterSize, Count };
  std::array<Address, Count> arguments;
  for (Address &argument : arguments)
    argument = d.address(Space::Local);
  d.define([=](Warp &warp, LaneMask mask) {
    unsigned lane = std::countr_zero(mask);
    auto getText = [&](unsigned index) {
      return loadString(warp, lane, loadArgument(warp, lane, arguments[index]));
    };
    warp.fault(llvm::formatv("{0}:{1}: the assertion '{2}' fails in thread {3}", getText(File),
                             loadArgument(warp, lane, arguments[Line], 4), getText(Condition),
                             warp.launch.block.unflatten(warp.index * warpSize + lane).str()));
  });
}

// Libraries read a clock to back off or time out, for which it only has to advance.
Semantics withClock(Slot clock, Semantics semantics) {
  return [clock, semantics = std::move(semantics)](Warp &warp, LaneMask mask) {
    std::fill_n(warp[clock], warpSize, warp.cluster.clock);
    semantics(warp, mask);
  };
}

DecodeFunction findSystemCall(StringRef name) {
  if (name == "vprintf")
    return decodePrint;
  return name == "__assertfail" ? decodeAssertionFailure : nullptr;
}

} // namespace raddle::emulator
