// Wraps a fragment of PTX in a kernel and launches it.

#include "Harness.h"

#include <numeric>

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

namespace raddle::emulator::test {

constexpr uint64_t seeds = 16;

void start() {
  configure({});
  void *context = nullptr;
  call("cuInit", 0U);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
}

int MapArguments::encode(void *map, void *data) const {
  return call("cuTensorMapEncodeTiled", map, dataType, static_cast<uint32_t>(extents.size()), data,
              extents.data(), strides.data(), box.data(), elementStrides.data(), 0U, swizzle, 0U,
              fill);
}

static std::string wrap(const Fragment &fragment) {
  return R"(.version 8.7
    .target )" +
         fragment.chip + R"(
    .address_size 64
    .entry fragment(.param .u64 pointer, .param .align 64 .b8 tensorMap[128]) )" +
         fragment.directives + R"( {
      .shared .align 1024 .b8 buffer[32784];
      .reg .pred p<8>, leader; .reg .b16 h<8>;
      .reg .b32 r<32>, tid, rank, smem, mbar; .reg .b64 d<8>, data, own, map;
      ld.param.u64 data, [pointer]; mov.u64 map, tensorMap; cvta.param.u64 map, map;
      mov.u32 tid, %tid.x; mov.u32 rank, %cluster_ctarank; setp.eq.u32 leader, tid, 0;
      mov.u32 smem, buffer; add.u32 mbar, smem, 32768;
      { .reg .b32 i, n; mov.u32 i, %ctaid.x; mov.u32 n, %ntid.x; mad.lo.u32 i, i, n, tid;
        mad.wide.u32 own, i, 4, data; }
      )" +
         fragment.body + "\n}";
}

Outcome run(const Fragment &fragment, uint64_t seed) {
  start();
  configure({.sanitize = fragment.sanitize,
             .seed = seed,
             .sms = fragment.sms,
             .spinLimit = 200000,
             .waivers = fragment.waivers,
             .chip = fragment.chip});
  Outcome outcome{"", Words(memoryWords)};
  std::iota(outcome.memory.begin(), outcome.memory.end(), 0);
  void *data = outcome.memory.data(), *module = nullptr, *function = nullptr;
  alignas(64) std::array<char, 128> map;
  std::array<void *, 2> arguments{&data, map.data()};
  LaunchConfig::Attribute cluster{.value = {fragment.cluster, 1, 1}};
  LaunchConfig config{.grid = {fragment.blocks, 1, 1},
                      .block = {fragment.threads, 1, 1},
                      .attributes = &cluster,
                      .attributeCount = 1};
  if (call("cuMemHostRegister_v2", data, size_t{memoryWords} * 4, 0U) ||
      fragment.map.encode(map.data(), data) ||
      call("cuModuleLoadData", &module, wrap(fragment).c_str()) ||
      call("cuModuleGetFunction", &function, module, "fragment") ||
      call("cuLaunchKernelEx", &config, function, arguments.data(), nullptr))
    outcome.report = takeLastReport();
  call("cuModuleUnload", module);
  call("cuMemHostUnregister", data);
  return outcome;
}

AssertionResult contains(const std::string &text, const std::string &part) {
  if (text.find(part) != std::string::npos)
    return AssertionSuccess();
  return AssertionFailure() << "'" << part << "' is not in '" << text << "'";
}

AssertionResult gives(const Fragment &fragment, const Words &expected) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Outcome outcome = run(fragment, seed);
    if (!outcome.report.empty())
      return AssertionFailure() << "seed " << seed << ": " << outcome.report;
    if (Words found = outcome.first(expected.size()); found != expected)
      return AssertionFailure() << "seed " << seed << " gives " << testing::PrintToString(found);
  }
  return AssertionSuccess();
}

AssertionResult reports(const Fragment &fragment, const std::string &part) {
  for (uint64_t seed = 0; seed < seeds; ++seed)
    if (AssertionResult result = contains(run(fragment, seed).report, part); !result)
      return result << " with seed " << seed;
  return AssertionSuccess();
}

AssertionResult mayDiffer(Fragment fragment, const Words &expected) {
  fragment.sanitize = false;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Outcome outcome = run(fragment, seed);
    if (outcome.report.empty() && outcome.first(expected.size()) != expected)
      return AssertionSuccess();
  }
  return AssertionFailure() << "no seed gives another result. " << run(fragment).report;
}

std::string initBarrier(unsigned count) {
  return "@leader mbarrier.init.shared.b64 [mbar], " + std::to_string(count) + "; bar.sync 0;\n";
}

std::string awaitPhase(unsigned parity) {
  return "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared.b64 done, [mbar], " +
         std::to_string(parity) + "; @!done bra retry; }\n";
}

} // namespace raddle::emulator::test
