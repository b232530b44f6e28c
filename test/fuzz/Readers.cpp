// The entry point of libFuzzer for the readers of files. RADDLE_READER names one.
//
// Each also uses what it has read, since a file that should have been refused does its harm there.

#include "Call.h"
#include "Npy.h"
#include "PTX/Reader.h"
#include "Pins.h"
#include "raddle/Compiler/Mapping.h"
#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/Endian.h"

using namespace raddle;
using llvm::StringRef;

static void require(bool holds, const char *what) {
  if (!holds)
    llvm::reportFatalInternalError(what);
}

/// Evaluates a call on dense arrays that lie far apart, as far as the plan lets it go.
static bundle::Status planCall(const bundle::Bundle &bundle, const bundle::Target &target) {
  runtime::FunctionPlan plan(bundle, target, /*processors=*/132);
  int64_t scalar = 3;
  std::list<std::vector<int64_t>> extents;
  std::vector<RaddleArgument> arguments;
  for (const bundle::Parameter &parameter : bundle.parameters) {
    std::ranges::replace(extents.emplace_back(parameter.extents), bundle::dynamicExtent, 256);
    const auto *address = std::bit_cast<const void *>((arguments.size() + 1) << 40);
    arguments.push_back({static_cast<int32_t>(parameter.kind), static_cast<int32_t>(parameter.type),
                         static_cast<int32_t>(parameter.getRank()),
                         parameter.isArray() ? address : &scalar, extents.back().data(), nullptr,
                         nullptr});
  }
  for (runtime::LaunchPlan &launch : plan.launches)
    for (const bundle::Variant &variant : launch.source.variants)
      launch.addVariant(variant, std::bit_cast<runtime::Kernel>(&scalar), {132, 66});

  runtime::Call call(plan);
  bundle::Result<size_t> bytes = call.measure(arguments, runtime::Frame::Check::Memory);
  RADDLE_TRY(bytes);
  RADDLE_TRY(call.place({uint64_t{1} << 60, *bytes}));
  for (size_t index = 0; index < plan.fills.size(); ++index)
    RADDLE_TRY(call.getFill(index));
  for (const runtime::LaunchPlan &launch : plan.launches) {
    runtime::Frame frame(launch.signature, call.memory.take<int64_t>(launch.registers));
    RADDLE_TRY(call.bind(launch, frame));
    RADDLE_TRY(runtime::Call::choose(launch, frame));
  }
  return {};
}

static void readBundle(StringRef input) {
  (void)bundle::deserialize(input);
  // Hardly any change would get past the checksum and the size.
  constexpr size_t kChecksum = 12, kSize = 16, kPayload = 24;
  if (input.size() < kPayload)
    return;
  std::string file = input.str();
  StringRef payload = input.drop_front(kPayload);
  llvm::support::endian::write32le(&file[kChecksum], llvm::crc32(arrayRefFromStringRef(payload)));
  llvm::support::endian::write64le(&file[kSize], payload.size());
  bundle::Result<bundle::Bundle> read = bundle::deserialize(file);
  if (!read)
    return;
  require(bundle::serialize(*read) == file, "a bundle is not written as it was read");
  for (const bundle::Target &target : read->targets)
    (void)planCall(*read, target);
}

static void readPtx(StringRef input) {
  std::list<std::vector<uint8_t>> globals;
  auto allocate = [&](uint64_t size, uint32_t) {
    return size < 1 << 20 ? globals.emplace_back(size + 1).data() : nullptr;
  };
  const emulator::Chip *chip =
      emulator::Chip::find(input.contains("sm_100") ? "sm_100a" : "sm_90a");
  consumeError(emulator::readModule(input, *chip, allocate, nullptr).takeError());
}

static void solveBriefly(const scheduling::Problem &problem) {
  scheduling::SolverOptions options = {.workLimit = 1, .seed = std::nullopt, .explains = false};
  std::string error = toString(scheduling::solve(problem, options).takeError());
  require(!StringRef(error).contains("internal error"), "the solver's schedule is not valid");
}

static void readMapping(StringRef input) {
  std::optional<Mapping> mapping = expectedToOptional(Mapping::parse(input));
  if (!mapping)
    return;
  require(cantFail(Mapping::parse(mapping->toText())).toText() == mapping->toText(),
          "a mapping is not read as it was written");
  static const scheduling::Problem loop = cantFail(scheduling::parseProblem(R"(
    unit tensor
    role load
    role compute groups=2 stages=2 registers=216
    step fetch.0 roles=load hold=16
    step mma.0 roles=compute unit=tensor busy=512 hold=14
    dep fetch.0 mma.0 latency=700)"));
  llvm::json::Value loops = cantFail(llvm::json::parse(mapping->loops.value_or("[]")));
  for (const llvm::json::Value &pins : *loops.getAsArray())
    if (scheduling::Problem problem = loop; !errorToBool(aref::addPins(pins, problem)))
      consumeError(scheduling::validate(problem));
}

/// A schedule may follow the problem, after a line of dashes.
static void readProblem(StringRef input) {
  auto [first, second] = input.split("\n---\n");
  std::optional<scheduling::Problem> problem = expectedToOptional(scheduling::parseProblem(first));
  if (!problem)
    return;
  std::string text = printProblem(*problem);
  require(printProblem(cantFail(scheduling::parseProblem(text))) == text,
          "a problem is not read as it was written");
  getBound(*problem);
  if (auto schedule = expectedToOptional(parseSchedule(*problem, second)))
    consumeError(check(*problem, *schedule));
  else if (problem->steps.size() <= 4)
    solveBriefly(*problem);
}

static void readNpy(StringRef input) {
  bundle::Result<run::HostArray> array = run::parseNpy(input);
  if (!array)
    return;
  if (bundle::Result<std::string> file = run::printNpy(*array)) {
    bundle::Result<run::HostArray> again = run::parseNpy(*file);
    require(again && again->extents == array->extents, "an array is not read as it was written");
    if (again->type.element == array->type.element && array->layOut(-1))
      require(again->bytes == array->bytes, "an array has changed its elements");
  }
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  static auto *const read = llvm::StringSwitch<void (*)(StringRef)>(getenv("RADDLE_READER"))
                                .Case("bundle", readBundle)
                                .Case("ptx", readPtx)
                                .Case("mapping", readMapping)
                                .Case("problem", readProblem)
                                .Case("npy", readNpy)
                                .Default(nullptr);
  require(read, "RADDLE_READER names no reader");
  read({data, size});
  return 0;
}
