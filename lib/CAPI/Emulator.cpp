// The C API's emulated devices.

#include "Call.h"

#include "raddle/Bundle/ElementType.h"
#include "raddle/Emulator/CudaDriver.h"
#include "raddle/Emulator/Traffic.h"
#include "raddle/Runtime/Targets.h"
#include "raddle/Target/Target.h"

#include "llvm/ADT/ScopeExit.h"

#include <mutex>
#include <span>

using namespace raddle;
using namespace raddle::capi;

struct RaddleEmulator {
  explicit RaddleEmulator(const emulator::Options &options)
      : ordinal(emulator::addDevice(options)) {}
  RaddleEmulator(const RaddleEmulator &) = delete;
  RaddleEmulator &operator=(const RaddleEmulator &) = delete;
  ~RaddleEmulator() {
    raddleDeviceDestroy(device);
    emulator::removeDevice(ordinal);
  }

  int ordinal;
  RaddleDevice *device = nullptr;
  /// Held while the device has a caller's arrays.
  std::mutex mutex;
};

static Result<emulator::Options> readEmulatorOptions(const char *text) {
  emulator::Options options;
  int64_t sms = options.sms;
  RADDLE_TRY(readOptions(text, {"target", "sanitize", "sms", "seed", "bank_conflicts"},
                         [&](llvm::json::ObjectMapper &keys) {
                           return keys.mapOptional("target", options.chip) &&
                                  keys.mapOptional("sanitize", options.sanitize) &&
                                  keys.mapOptional("sms", sms) &&
                                  keys.mapOptional("seed", options.seed) &&
                                  keys.mapOptional("bank_conflicts", options.countsBankConflicts);
                         }));
  if (!emulator::isChip(options.chip))
    return makeError(Target::describeUnknown(options.chip));
  if (sms < 1 || sms > UINT16_MAX)
    return makeError("'sms' must be from 1 to ", UINT16_MAX, ", not ", sms);
  options.sms = static_cast<int>(sms);
  return options;
}

RaddleStatus raddleEmulatorCreate(const char *optionsText, RaddleEmulator **place) {
  return guard({place}, [&]() -> Outcome {
    Result<emulator::Options> options = readEmulatorOptions(optionsText);
    RADDLE_TRY(options);
    auto made = std::make_unique<RaddleEmulator>(*options);
    RaddleDriver driver = runtime::getDriverKind(options->chip);
    auto findCuda = [](void *, const char *name) { return emulator::getCudaProcAddress(name); };
    auto findHip = [](void *, const char *name) { return emulator::getHipProcAddress(name); };
    RaddleStatus status = raddleDeviceOpenWith(driver, driver == RaddleHip ? +findHip : +findCuda,
                                               nullptr, made->ordinal, &made->device);
    if (status == RaddleSuccess)
      *place = made.release();
    return status;
  });
}

void raddleEmulatorDestroy(RaddleEmulator *emulator) { delete emulator; }

RaddleDevice *raddleEmulatorGetDevice(RaddleEmulator *emulator) {
  return emulator ? emulator->device : nullptr;
}

RaddleStatus raddleEmulatorTakeSharedAccesses(RaddleEmulator *emulator, RaddleResult **result) {
  return guard({emulator}, result, [&](RaddleResult &made) -> Outcome {
    llvm::json::Array list;
    for (const emulator::SharedAccess &access : emulator::takeSharedAccesses(emulator->ordinal))
      list.push_back(llvm::json::Object{{"kernel", llvm::json::fixUTF8(access.kernel)},
                                        {"opcode", access.opcode},
                                        {"code_line", access.codeLine},
                                        {"file", llvm::json::fixUTF8(access.file)},
                                        {"line", access.line},
                                        {"executions", access.executions},
                                        {"wavefronts", access.wavefronts},
                                        {"conflicts", access.conflicts}});
    made.addArtifact("accesses", llvm::formatv("{0}", llvm::json::Value(std::move(list))));
    return {};
  });
}

RaddleStatus raddleEmulatorCountGlobalBytes(int counts, uint64_t *read, uint64_t *written) {
  return guard({read, written}, [&]() -> Outcome {
    static thread_local emulator::TrafficCounter counter;
    *read = std::exchange(counter.read, 0);
    *written = std::exchange(counter.written, 0);
    emulator::TrafficCounter::current() = counts ? &counter : nullptr;
    return {};
  });
}

/// From the lowest byte of a sound array to past its highest.
static emulator::Loan getSpan(const RaddleArgument &array) {
  std::span extents(array.extents, array.rank);
  if (llvm::is_contained(extents, 0))
    return {};
  int64_t below = 0, above = 0, dense = 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    int64_t reach = (extents[axis] - 1) * (array.strides ? array.strides[axis] : dense);
    (reach < 0 ? below : above) += reach;
    if (!array.strides)
      dense *= extents[axis];
  }
  int64_t width = getByteWidth(static_cast<bundle::ElementType>(array.type));
  auto *data = static_cast<uint8_t *>(const_cast<void *>(array.data));
  return {data + below * width, data + (above + 1) * width};
}

RaddleStatus raddleEmulatorRun(RaddleEmulator *emulator, const RaddleFunction *function,
                               const RaddleArgument *arguments, size_t count) {
  return guard({emulator, function}, [&]() -> Outcome {
    // Explaining the call checks every argument, as getSpan needs.
    const char *choices = nullptr;
    size_t bytes = 0;
    void *workspace = nullptr;
    RaddleStatus status = raddleFunctionExplain(function, arguments, count, &choices);
    if (status == RaddleSuccess)
      status = raddleFunctionQuery(function, arguments, count, nullptr, &bytes);
    if (status == RaddleSuccess)
      status = raddleDeviceAllocate(emulator->device, bytes, &workspace);
    if (status != RaddleSuccess)
      return status;
    llvm::scope_exit release([&] { raddleDeviceFree(emulator->device, workspace); });

    std::vector<emulator::Loan> loans;
    for (const RaddleArgument &argument : std::span(arguments, count))
      if (argument.kind == RaddleArray)
        loans.push_back(getSpan(argument));
    std::lock_guard lock(emulator->mutex);
    emulator::lend(emulator->ordinal, loans, [&] {
      status = raddleFunctionLaunch(function, arguments, count, workspace, bytes, nullptr);
    });
    if (status == RaddleKernelFault)
      raddleSetLastError(llvm::StringRef(emulator::takeLastReport()).rtrim().str().c_str());
    return status;
  });
}
