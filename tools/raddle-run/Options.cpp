// Declares the options and checks that they make sense together.

#include "Options.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Path.h"

namespace raddle::run {
namespace {

namespace cl = llvm::cl;

constexpr const char *overview = R"(Runs a kernel on a GPU, the emulator or the interpreter.

  raddle-run matmul.mlir --arg a.npy --arg b.npy --arg 200x520xbf16 --save 2=c.npy
  raddle-run any.ptx --target sm_90a --grid 4 --block 128 --arg x.npy --arg i32=512

Exit status: 0 success, 1 bad input, 2 bad usage, 3 the kernel faulted or deadlocked.
)";

struct Flags {
  cl::OptionCategory general{"Options"};
  cl::OptionCategory emulated{"Options for the emulator"};
  cl::OptionCategory foreign{"Options for .ptx and .ll files"};

  cl::opt<std::string> input{cl::Positional, cl::Required, cl::desc("FILE.{mlir,rdl,ptx,ll}"),
                             cl::cat(general)};
  cl::opt<std::string> target{"target", cl::desc("The chip whose code runs, such as sm_90a"),
                              cl::value_desc("name"), cl::cat(general)};
  cl::opt<std::string> mapping{"mapping", cl::desc("The mapping to compile a .mlir file with"),
                               cl::value_desc("M.json"), cl::cat(general)};
  cl::opt<bool> validate{
      "validate", cl::desc("Interpret a .mlir file after each pass, and compare the results"),
      cl::cat(general)};
  cl::opt<DeviceKind> device{
      "device", cl::desc("Where the kernel runs"), cl::init(DeviceKind::Auto), cl::cat(general),
      cl::values(
          clEnumValN(DeviceKind::Auto, "auto", "a GPU that suits the code, else the emulator"),
          clEnumValN(DeviceKind::Cuda, "cuda", "an NVIDIA GPU"),
          clEnumValN(DeviceKind::Hip, "hip", "an AMD GPU"),
          clEnumValN(DeviceKind::Emulator, "emulator", "the PTX or LLVM IR, on the CPU"),
          clEnumValN(DeviceKind::Interpreter, "interpreter", "the IR of a .mlir file, as it is"))};
  cl::list<std::string> arguments{
      "arg", cl::desc("The next argument: a.npy, a new array (200x520xbf16) or a scalar (i32=5)"),
      cl::value_desc("value"), cl::cat(general)};
  cl::list<std::string> saves{"save",
                              cl::desc("Save an array after the run; arguments count from 0"),
                              cl::value_desc("INDEX=OUT.npy"), cl::cat(general)};

  cl::opt<bool> sanitize{"sanitize", cl::desc("Also report hazards that hardware would let pass"),
                         cl::cat(emulated)};
  cl::opt<uint64_t> seed{"seed", cl::desc("Picks the order of warps and of asynchronous work"),
                         cl::cat(emulated)};
  cl::opt<int> sms{"sms", cl::desc("The number of multiprocessors"),
                   cl::init(emulator::Options().sms), cl::cat(emulated)};
  cl::opt<uint64_t> spinLimit{
      "spin-limit", cl::desc("Warp instructions allowed while global memory stays the same"),
      cl::init(emulator::Options().spinLimit), cl::cat(emulated)};
  cl::opt<bool> bankConflicts{
      "bank-conflicts", cl::desc("List the instructions with conflicts in shared memory's banks"),
      cl::cat(emulated)};
  cl::opt<std::string> chip{"chip",
                            cl::desc("The chip to emulate, such as sm_86; by default the target"),
                            cl::value_desc("name"), cl::cat(emulated)};

  cl::list<unsigned> grid{"grid", cl::CommaSeparated, cl::desc("Blocks in the grid"),
                          cl::value_desc("X[,Y,Z]"), cl::cat(foreign)};
  cl::list<unsigned> block{"block", cl::CommaSeparated, cl::desc("Threads in a block"),
                           cl::value_desc("X[,Y,Z]"), cl::cat(foreign)};
  cl::opt<unsigned> shared{"shared", cl::desc("Bytes of dynamic shared memory"), cl::cat(foreign)};
  cl::opt<unsigned> cluster{"cluster", cl::desc("Blocks in a cluster, along x"), cl::init(1),
                            cl::cat(foreign)};
  cl::opt<std::string> entry{"entry", cl::desc("The kernel to run, if the file has several"),
                             cl::value_desc("name"), cl::cat(foreign)};
  cl::list<std::string> maps{"tensor-map",
                             cl::desc("Pass an array as a tensor map, such as 0=128x64,128"),
                             cl::value_desc("INDEX=BOX[,SWIZZLE]"), cl::cat(foreign)};
  cl::list<std::string> structures{"struct",
                                   cl::desc("Pass these arguments as the fields of one structure"),
                                   cl::value_desc("FIRST-LAST"), cl::cat(foreign)};
  cl::list<emulator::Waiver> waivers{
      "waive", cl::CommaSeparated,
      cl::desc("Rules that the sanitizer lets pass, as others' code needs"), cl::cat(foreign),
      cl::values(
          clEnumValN(emulator::WaiveParity, "parity", "a phase parity other than 0 or 1"),
          clEnumValN(emulator::WaiveCopyFence, "cp-async-fence", "no proxy fence after cp.async"),
          clEnumValN(emulator::WaiveUnusedBarrier, "unused-mbarrier",
                     "no inval for an unused mbarrier"),
          clEnumValN(emulator::WaiveRepeatedBudget, "repeated-setmaxnreg",
                     "no barrier before a repeated setmaxnreg"),
          clEnumValN(emulator::WaiveTensorFence, "tensor-fence", "no tcgen05.fence"),
          clEnumValN(emulator::WaiveTensorLoadWait, "tensor-load-wait", "no tcgen05.wait::ld"),
          clEnumValN(emulator::WaiveMmaOrder, "mma-order",
                     "tcgen05 MMAs and copies that rely on the order of issue"),
          clEnumValN(emulator::WaiveLateCommit, "late-commit",
                     "mbarrier.inval while a tcgen05.commit is in flight"))};
};

Status readInput(const Flags &flags, Options &options) {
  auto kind = llvm::StringSwitch<std::optional<InputKind>>(llvm::sys::path::extension(flags.input))
                  .Case(".mlir", InputKind::Mlir)
                  .Case(".rdl", InputKind::Bundle)
                  .Case(".ptx", InputKind::Ptx)
                  .Case(".ll", InputKind::LlvmIr)
                  .Default(std::nullopt);
  if (!kind)
    return makeError(flags.input.getValue(), " is not a .mlir, .rdl, .ptx or .ll file");
  if (kind != InputKind::Mlir && !flags.mapping.empty())
    return makeError("--mapping applies only to a .mlir file; other code is compiled already");
  if (kind != InputKind::Mlir && flags.device == DeviceKind::Interpreter)
    return makeError("the interpreter runs only .mlir files");
  if (kind != InputKind::Mlir && flags.validate)
    return makeError("--validate applies only to a .mlir file; other code is compiled already");
  options.validate = flags.validate;
  options.input = flags.input;
  options.inputKind = *kind;
  options.target = flags.target;
  options.mappingFile = flags.mapping;
  return {};
}

Status readDevice(const Flags &flags, Options &options) {
  if (flags.sms < 1 || flags.sms > 4096)
    return makeError("--sms must be from 1 to 4096");
  options.emulator = {.sanitize = flags.sanitize,
                      .seed = flags.seed,
                      .sms = flags.sms,
                      .spinLimit = flags.spinLimit,
                      .countsBankConflicts = flags.bankConflicts};
  options.chip = flags.chip;
  if (!options.chip.empty() && !emulator::isChip(options.chip))
    return makeError("--chip ", options.chip, " is not emulated");
  for (emulator::Waiver waiver : flags.waivers)
    options.emulator.waivers |= waiver;
  if (options.emulator.waivers && !flags.sanitize)
    return makeError("--waive applies only with --sanitize");
  options.device = flags.device;
  if (flags.sanitize || flags.seed.getNumOccurrences() || flags.sms.getNumOccurrences() ||
      flags.spinLimit.getNumOccurrences() || flags.bankConflicts || !options.chip.empty()) {
    if (options.device == DeviceKind::Cuda || options.device == DeviceKind::Hip)
      return makeError("--sanitize, --seed, --sms, --spin-limit, --chip and --bank-conflicts apply "
                       "to the emulator, not to a GPU");
    if (options.device == DeviceKind::Auto)
      options.device = DeviceKind::Emulator;
  }
  return {};
}

Status readLaunch(const Flags &flags, Options &options) {
  if (options.inputKind == InputKind::Mlir || options.inputKind == InputKind::Bundle) {
    for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
             std::addressof(flags.grid), std::addressof(flags.block), &flags.shared, &flags.cluster,
             &flags.entry, std::addressof(flags.maps), std::addressof(flags.structures),
             std::addressof(flags.waivers)})
      if (flag->getNumOccurrences())
        return makeError(
            "--", flag->ArgStr.str(),
            " applies only to a .ptx or .ll file; Raddle's kernels plan their own launch");
    return {};
  }
  if (flags.target.empty() || flags.grid.empty() || flags.block.empty())
    return makeError(options.input, " needs --target, --grid and --block");
  if (flags.grid.size() > 3 || flags.block.size() > 3)
    return makeError("--grid and --block take one to three numbers");
  if (llvm::is_contained(flags.block, 0U) || flags.cluster == 0)
    return makeError("--block and --cluster must be at least 1");
  if (options.inputKind == InputKind::LlvmIr) {
    if (!flags.maps.empty() || flags.cluster > 1)
      return makeError("AMD's chips have no tensor maps or clusters");
    if (options.device != DeviceKind::Auto && options.device != DeviceKind::Emulator)
      return makeError("a .ll file runs only on the emulator");
    options.device = DeviceKind::Emulator;
  }
  ForeignLaunch &launch = options.foreignLaunch;
  launch.entry = flags.entry;
  launch.sharedBytes = flags.shared;
  launch.clusterSize = flags.cluster;
  llvm::copy(flags.grid, launch.grid.begin());
  llvm::copy(flags.block, launch.block.begin());
  return {};
}

Status readArguments(const Flags &flags, Options &options) {
  for (const std::string &text : flags.arguments) {
    Result<ValueSpec> spec = ValueSpec::parse(text);
    RADDLE_TRY(spec);
    options.arguments.push_back(std::move(*spec));
  }
  for (const std::string &text : flags.saves) {
    auto [number, path] = llvm::StringRef(text).split('=');
    size_t index = 0;
    if (number.getAsInteger(10, index) || path.empty())
      return makeError("--save ", text, " is not of the form INDEX=OUT.npy");
    if (index >= options.arguments.size())
      return makeError("--save ", text, ": there is no argument ", index, "; they count from 0");
    if (options.arguments[index].kind == ValueSpec::Kind::Scalar)
      return makeError("--save ", text, ": argument ", index, " is a scalar");
    options.saves.push_back({index, path.str()});
  }
  return {};
}

Status readMaps(const Flags &flags, Options &options) {
  for (const std::string &text : flags.maps) {
    auto [number, rest] = llvm::StringRef(text).split('=');
    auto [box, swizzle] = rest.split(',');
    size_t index = 0;
    ForeignLaunch::Map map;
    bool malformed = number.getAsInteger(10, index) ||
                     (rest.contains(',') && swizzle.getAsInteger(10, map.swizzleBytes));
    for (llvm::StringRef extent : llvm::split(box, 'x'))
      malformed |= extent.getAsInteger(10, map.box.emplace_back());
    if (malformed || !llvm::is_contained({0U, 32U, 64U, 128U}, map.swizzleBytes))
      return makeError(
          "--tensor-map ", text,
          " is not of the form 0=128x64 or 0=128x64,SWIZZLE, with a swizzle of 32, 64 or 128");
    if (index >= options.arguments.size() ||
        options.arguments[index].kind == ValueSpec::Kind::Scalar)
      return makeError("--tensor-map ", text, ": argument ", index, " is not an array");
    if (!options.foreignLaunch.maps.emplace(index, map).second)
      return makeError("--tensor-map names argument ", index, " twice");
  }
  return {};
}

Status readStructures(const Flags &flags, Options &options) {
  for (const std::string &text : flags.structures) {
    auto [from, to] = llvm::StringRef(text).split('-');
    size_t first = 0, last = 0;
    if (from.getAsInteger(10, first) || to.getAsInteger(10, last) || first > last ||
        last >= options.arguments.size())
      return makeError("--struct ", text, " is not a range of arguments, such as 0-2");
    for (auto [otherFirst, otherLast] : options.foreignLaunch.structures)
      if (first <= otherLast && otherFirst <= last)
        return makeError("--struct ", text, " overlaps another; list a nested structure's fields");
    options.foreignLaunch.structures[first] = last;
  }
  return {};
}

} // namespace

Result<Options> parseOptions(int argc, char **argv) {
  // LLVM's registry of options points into this for as long as the process lives.
  static Flags flags;
  cl::HideUnrelatedOptions({&flags.general, &flags.emulated, &flags.foreign});
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return bundle::Error{};
  Options options;
  RADDLE_TRY(readInput(flags, options));
  RADDLE_TRY(readDevice(flags, options));
  RADDLE_TRY(readLaunch(flags, options));
  RADDLE_TRY(readArguments(flags, options));
  RADDLE_TRY(readMaps(flags, options));
  RADDLE_TRY(readStructures(flags, options));
  return options;
}

} // namespace raddle::run
