// Takes each variant of a kernel through the passes and the assembler, and into a bundle.

#include "raddle/Compiler/Compiler.h"

#include "Assembler.h"
#include "CodeGen.h"
#include "Describe.h"
#include "LaunchPlan.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Compiler/Pipelines.h"
#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Older releases can give the registers of an A operand away while its wgmma still reads them.
static constexpr std::pair<unsigned, unsigned> kSoundPtxas = {13, 3};

static FailureOr<func::FuncOp> getKernel(ModuleOp module) {
  Block &body = *module.getBody();
  if (body.empty())
    return module.emitError("there is no kernel; a kernel is a func.func with a tile.grid");
  for (Operation &op : body)
    if (!isa<func::FuncOp>(op) || &op != &body.front())
      return op.emitError("a file holds one func.func, the kernel, and nothing else");
  auto kernel = cast<func::FuncOp>(body.front());
  if (failed(checkKernel(kernel)))
    return failure();
  return kernel;
}

/// Lays the choices of `mapping` over those that the kernel has in its source.
static LogicalResult applyMapping(func::FuncOp kernel, const Mapping &mapping) {
  MappingAttr own = getMapping(kernel);
  auto pick = [](auto first, auto second) { return first ? first : second; };
  auto merged = MappingAttr::getChecked(
      [&] { return kernel.emitError(); }, kernel.getContext(),
      pick(mapping.groups, own.getGroups()), pick(mapping.stages, own.getStages()),
      pick(mapping.cluster, own.getCluster()), pick(mapping.order, own.getOrder()),
      pick(mapping.persistent, own.getPersistent()), pick(mapping.specialize, own.getSpecialize()));
  if (!merged)
    return failure();
  kernel->setAttr(kMappingAttr, merged);
  return success();
}

/// Waits at once for each dot that takes A from registers.
static void serializeRegisterDots(func::FuncOp kernel) {
  kernel.walk([](MmaOp dot) {
    if (isa<SharedType>(dot.getA().getType()))
      return;
    OpBuilder builder(dot.getContext());
    builder.setInsertionPointAfter(dot);
    WaitOp::create(builder, dot.getLoc(), dot.getAccumulatorType(), dot, dot.getA());
    reportFallback(dot, "this dot overlaps nothing, because a ptxas before 13.3 can miscompile a "
                        "running dot whose first operand is in registers; install a newer one");
  });
}

namespace {
/// One compile of a kernel, for one target and one set of array classes.
class VariantCompiler {
public:
  VariantCompiler(ModuleOp source, const Target &target, const Assembler *assembler)
      : module(source.clone()), kernel(*module->getOps<func::FuncOp>().begin()), target(target),
        assembler(assembler) {}

  LogicalResult run(const Mapping &mapping, bool general);

  Compilation result;
  bundle::Variant plan;
  uint32_t leastDriverVersion = 0;

private:
  LogicalResult runPasses(function_ref<void(OpPassManager &)> add);
  LogicalResult compileToMemoryLevel(bool general);
  LogicalResult assemble(Location loc, StringRef prefix);

  OwningOpRef<ModuleOp> module;
  func::FuncOp kernel;
  const Target &target;
  const Assembler *assembler;
};
} // namespace

LogicalResult VariantCompiler::runPasses(function_ref<void(OpPassManager &)> add) {
  PassManager passes(module->getContext());
  add(passes);
  return passes.run(*module);
}

/// The source may be at any level that raddle-opt prints, and joins the passes there.
LogicalResult VariantCompiler::compileToMemoryLevel(bool general) {
  if (failed(runPasses([&](OpPassManager &passes) {
        passes.addNestedPass<func::FuncOp>(
            createTileGPUConfigurePass({target.name.str(), general}));
      })))
    return failure();

  if (!contains<aref::ParallelOp>(kernel)) {
    if (!kernel->hasAttr(kGroupsAttr) && failed(runPasses(addSplitPasses)))
      return failure();
    if (failed(runPasses(addSchedulePasses)))
      return failure();
    describeLoops(kernel, target, result.report);
    if (failed(runPasses(addSpecializePasses)))
      return failure();
  }
  if (failed(runPasses(addPipelinePasses)))
    return failure();
  describeRoles(kernel, target, result.report);
  if (assembler && assembler->getVersion() < kSoundPtxas) {
    serializeRegisterDots(kernel);
  } else {
    // A driver that refuses the cubin compiles the PTX with a ptxas of its own.
    kernel.walk([&](MmaOp dot) {
      if (!isa<SharedType>(dot.getA().getType()))
        leastDriverVersion = 1000 * kSoundPtxas.first + 10 * kSoundPtxas.second;
    });
  }
  return runPasses(addMemoryPasses);
}

LogicalResult VariantCompiler::assemble(Location loc, StringRef prefix) {
  llvm::Expected<Assembled> assembled = assembler->assemble(result.assembly, target);
  if (!assembled)
    return emitError(loc, llvm::toString(assembled.takeError()));
  Report &report = result.report;
  result.binary = std::move(assembled->binary);
  report.registers = assembled->registers;
  report.spillBytes = assembled->spillBytes;
  report.assemblerMessages = assembled->messages;

  if (report.spillBytes)
    emitRemark(loc) << prefix << "each thread spills " << report.spillBytes
                    << " bytes of registers to memory; try a smaller tile or more warp groups";
  for (const std::string &message : report.assemblerMessages)
    emitRemark(loc) << prefix << "ptxas says: " << message;

  // Budgets are drawn from what the block really starts with, which the assembler decides.
  int64_t entry = target.getEntryRegisters(report.threads / target.getGroupThreads());
  bool ignored = llvm::any_of(report.assemblerMessages,
                              [](StringRef message) { return message.contains("C7508"); });
  if (report.registers < entry && !ignored &&
      llvm::any_of(report.roles, [&](Report::Role role) { return role.registers > entry; }))
    return emitError(loc) << "ptxas starts each thread with " << report.registers
                          << " registers and not " << entry << ", so the roles' budgets would hang";
  return success();
}

LogicalResult VariantCompiler::run(const Mapping &mapping, bool general) {
  // That the general variant's copies are slow goes without saying, and the runtime reports when
  // it is taken. What the assembler finds in it is still news.
  bool quiet = general;
  Report &report = result.report;
  ScopedDiagnosticHandler recorder(module->getContext(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
      return failure();
    Report::Fallback fallback{getLine(diagnostic.getLocation()), diagnostic.str()};
    bool repeated = llvm::is_contained(report.fallbacks, fallback);
    if (!repeated)
      report.fallbacks.push_back(fallback);
    return success(quiet || repeated);
  });

  Location loc = kernel.getLoc();
  report.kernel = kernel.getName();
  report.target = target.name;
  report.mapping = mapping;
  if (failed(applyMapping(kernel, mapping)) || failed(compileToMemoryLevel(general)) ||
      failed(checkLowerable(kernel, target)))
    return failure();
  plan = planLaunch(kernel, target);
  plan.name = general ? "general" : "declared";
  report.threads = plan.threads;
  report.sharedBytes = plan.sharedBytes;

  if (failed(runPasses(addCodePasses)))
    return failure();
  FailureOr<Code> code = generateCode(*module, target);
  if (failed(code))
    return failure();
  result.llvmIR = std::move(code->llvmIR);
  result.assembly = std::move(code->assembly);
  quiet = false;
  return assembler ? assemble(loc, general ? "in the general variant, " : "") : success();
}

FailureOr<std::vector<bundle::Parameter>> raddle::getSignature(ModuleOp module) {
  FailureOr<func::FuncOp> kernel = getKernel(module);
  if (failed(kernel))
    return failure();
  return getParameters(*kernel);
}

/// Whether the kernel assumes something of its arrays, and is at a level where it need not.
static bool hasGeneralVariant(func::FuncOp kernel) {
  return !kernel->hasAttr(kGroupsAttr) && !contains<aref::ParallelOp>(kernel) &&
         llvm::any_of(kernel.getArgumentTypes(), [](Type type) {
           return isa<MemRefType>(type) && tile::getUnitAxis(cast<MemRefType>(type));
         });
}

FailureOr<Compilation> raddle::compile(ModuleOp module, const CompileOptions &options) {
  module.getContext()->loadDialect<TileGPUDialect>();
  Location nowhere = UnknownLoc::get(module.getContext());
  SetVector<const Target *> targets;
  for (const std::string &name : options.targets) {
    if (!Target::lookup(name))
      return emitError(nowhere, Target::describeUnknown(name));
    targets.insert(Target::lookup(name));
  }
  if (targets.empty())
    return emitError(nowhere, Target::describeUnknown(""));
  FailureOr<func::FuncOp> kernel = getKernel(module);
  if (failed(kernel))
    return failure();

  std::optional<Assembler> assembler;
  if (options.stage >= Stage::Binary) {
    llvm::Expected<Assembler> found = Assembler::find();
    if (!found)
      return emitError(nowhere, llvm::toString(found.takeError()));
    assembler = *found;
  }

  std::optional<Compilation> first;
  bundle::Bundle bundle{kernel->getName().str(), getParameters(*kernel), {}};
  for (const Target *target : targets) {
    bundle::Target code{target->name.str(), {}, /*workspaceBytes=*/0, {bundle::Launch()}};
    for (bool general : {false, true}) {
      if (general && !hasGeneralVariant(*kernel))
        continue;
      VariantCompiler variant(module, *target, assembler ? &*assembler : nullptr);
      if (failed(variant.run(options.mapping, general)))
        return failure();
      if (options.stage != Stage::Bundle)
        return std::move(variant.result);
      variant.plan.module = code.modules.size();
      code.modules.push_back(
          {variant.result.assembly, variant.result.binary, variant.leastDriverVersion});
      code.launches.front().variants.push_back(variant.plan);
      if (!first)
        first = std::move(variant.result);
    }
    bundle.targets.push_back(std::move(code));
  }
  first->bundle = std::move(bundle);
  return std::move(*first);
}
