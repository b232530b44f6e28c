// Takes one variant of a kernel through the passes and the assembler.

#include "Variant.h"

#include "CodeGen.h"
#include "Describe.h"
#include "LaunchPlan.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Compiler/Assembler.h"
#include "raddle/Compiler/CodeObject.h"
#include "raddle/Conversion/TileGPUToLLVM/Lowering.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

/// Older releases can give the registers of an A operand away while its wgmma still reads them.
static constexpr std::pair<unsigned, unsigned> kSoundPtxas = {13, 3};

/// Lays the choices of `mapping` over those that the kernel has in its source, in both.
static LogicalResult applyMapping(func::FuncOp kernel, Mapping &mapping) {
  MappingAttr own = getMapping(kernel);
  auto pick = [](auto &first, auto second) { return first = first ? first : second; };
  if (!mapping.loops && own.getLoops())
    mapping.loops = own.getLoops().str();
  auto merged = MappingAttr::getChecked(
      [&] { return kernel.emitError(); }, kernel.getContext(),
      pick(mapping.groups, own.getGroups()), pick(mapping.stages, own.getStages()),
      pick(mapping.cluster, own.getCluster()), pick(mapping.order, own.getOrder()),
      pick(mapping.persistent, own.getPersistent()), pick(mapping.specialize, own.getSpecialize()),
      pick(mapping.registers, own.getRegisters()),
      pick(mapping.registerOperands, own.getRegisterOperands()),
      pick(mapping.solve, own.getSolve()), pick(mapping.reserve, own.getReserve()),
      pick(mapping.work, own.getWork()), pick(mapping.optima, own.getOptima()),
      pick(mapping.seed, own.getSeed()), pick(mapping.computeRoles, own.getComputeRoles()),
      mapping.loops ? StringAttr::get(kernel.getContext(), *mapping.loops) : StringAttr());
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

static std::vector<std::vector<Digit>> findSums(func::FuncOp kernel) {
  std::vector<std::vector<Digit>> sums;
  auto add = [&](auto reduce) {
    RankedTensorType source = reduce.getSource().getType();
    if (reduce.getKind() == tile::Reduction::Sum && isa<FloatType>(source.getElementType()))
      llvm::copy_if(getLayout(source).getDigits(), std::back_inserter(sums.emplace_back()),
                    [&](Digit digit) { return std::cmp_equal(digit.axis, reduce.getAxis()); });
  };
  kernel.walk([&](tile::ReduceOp reduce) { add(reduce); });
  kernel.walk([&](PartialReduceOp reduce) { add(reduce); });
  kernel.walk([&](Operation *op) {
    if (tile::getPolynomialShare(op) > 0 && hasLayout(op->getResultTypes()[0]))
      sums.push_back(getLayout(op->getResultTypes()[0]).getDigits().vec());
  });
  return sums;
}

Attempt::Attempt(const VariantRequest &request, Mapping mapping)
    : mapping(std::move(mapping)), request(request), module(ModuleOp(request.source).clone()),
      kernel(*module->getOps<func::FuncOp>().begin()), solving{*request.efforts, std::nullopt, {}},
      quiet(request.general) {
  describeSource(kernel, result.report);
  result.report.target = request.target.name;
}

LogicalResult Attempt::record(function_ref<LogicalResult()> step) {
  ScopedDiagnosticHandler recorder(module->getContext(), [&](Diagnostic &diagnostic) {
    bool told = !quiet || diagnostic.getSeverity() != DiagnosticSeverity::Remark;
    diagnostics.emplace_back(std::move(diagnostic), told);
  });
  return step();
}

void Attempt::addRemark(Location loc, const Twine &text) {
  Diagnostic remark(loc, DiagnosticSeverity::Remark);
  remark << text.str();
  diagnostics.emplace_back(std::move(remark), true);
}

static bool isError(const std::pair<Diagnostic, bool> &entry) {
  return entry.first.getSeverity() == DiagnosticSeverity::Error;
}

const Diagnostic &Attempt::getError() const { return llvm::find_if(diagnostics, isError)->first; }

void Attempt::publish() {
  // How slow the code would have been is of no interest if there is none.
  bool failed = llvm::any_of(diagnostics, isError);
  std::vector<Report::Fallback> &fallbacks = result.report.fallbacks;
  for (auto &[diagnostic, told] : diagnostics) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Remark) {
      Report::Fallback fallback{getLine(diagnostic.getLocation()), diagnostic.str()};
      if (failed || llvm::is_contained(fallbacks, fallback))
        continue;
      fallbacks.push_back(fallback);
    }
    if (told)
      module->getContext()->getDiagEngine().emit(std::move(diagnostic));
  }
  diagnostics.clear();
  for (auto [place, loop] : llvm::zip(reported, solving.solved))
    result.report.loops[place].solverSeconds = solving.efforts[loop.index].seconds;
}

LogicalResult Attempt::runObserved(function_ref<void(OpPassManager &)> add) {
  const PassObserver &observer = request.options.observer;
  if (!observer)
    return runPasses(*module, add);
  return runPasses(*module, add, [&](StringRef pass, ModuleOp ir) {
    refuted |= failed(observer(pass, ir));
    return failure(refuted);
  });
}

/// The source may be at any level that raddle-opt prints, and joins the passes there.
LogicalResult Attempt::schedule(std::optional<aref::Cutoff> cutoff) {
  solving.cutoff = cutoff;
  return record([&]() -> LogicalResult {
    if (failed(applyMapping(kernel, mapping)) ||
        (request.options.observer && failed(request.options.observer("", *module))) ||
        failed(runObserved([&](OpPassManager &passes) {
          passes.addNestedPass<func::FuncOp>(
              createTileGPUConfigurePass({request.target.name.str(), request.general}));
        })))
      return failure();
    result.report.mapping = mapping;
    if (contains<aref::ParallelOp>(kernel))
      return success();
    if (!kernel->hasAttr(kGroupsAttr) && failed(runObserved(addSplitPasses)))
      return failure();
    result.report.mapping.groups = kernel->getAttrOfType<IntegerAttr>(kGroupsAttr).getInt();
    kernel.walk([&](MmaOp dot) { hasRegisterOperand |= hasLayout(dot.getA().getType()); });
    kernel.walk(
        [&](TensorDotOp dot) { hasRegisterOperand |= isa<TmemType>(dot.getA().getType()); });
    kernel.walk([&](OperandOp operand) {
      hasRegisterOperand |= llvm::any_of(operand->getUsers(), [&](Operation *dot) {
        return dot->getBlock() != operand->getBlock();
      });
    });
    if (hasRegisterOperand)
      result.report.mapping.registerOperands = true;
    sums = findSums(kernel);
    kernel.walk([&](FetchOp fetch) { threadsFetch |= fetch.getPath() == CopyPath::Threads; });
    return runObserved([&](OpPassManager &passes) { addSchedulePasses(passes, solving); });
  });
}

LogicalResult Attempt::prove() {
  return record([&]() -> LogicalResult {
    if (!contains<aref::ParallelOp>(kernel)) {
      reported = describeLoops(kernel, request.target, solving.solved, result.report);
      if (failed(runObserved(addSpecializePasses)))
        return failure();
    }
    if (failed(runObserved(addRingPasses)))
      return failure();
    if (succeeded(runPasses(*module, addProofPasses)))
      return success();
    unproved = aref::getRoles(kernel).size() > 1;
    return failure();
  });
}

LogicalResult Attempt::finish() {
  return record([&]() -> LogicalResult {
    const Target &target = request.target;
    if (request.keepIR) {
      llvm::raw_string_ostream(result.tileIR) << ModuleOp(request.source);
      llvm::raw_string_ostream(result.arefIR) << *module;
    }
    if (failed(runObserved(addPipelinePasses)))
      return failure();
    describeRoles(kernel, target, result.report);
    bool assembles = request.options.stage >= Stage::Binary;
    if (assembles && target.isa == Isa::PTX &&
        request.options.assembler->getVersion() < kSoundPtxas) {
      serializeRegisterDots(kernel);
    } else {
      // A driver that refuses the cubin compiles the PTX with a ptxas of its own.
      kernel.walk([&](MmaOp dot) {
        if (!isa<SharedType>(dot.getA().getType()))
          leastDriverVersion = 1000 * kSoundPtxas.first + 10 * kSoundPtxas.second;
      });
    }
    if (failed(runPasses(*module, addMemoryPasses)) || failed(checkLowerable(kernel, target)))
      return failure();
    plan = planLaunch(kernel, target);
    plan.name = request.general ? "general" : "declared";
    result.report.threads = plan.threads;
    result.report.sharedBytes = plan.sharedBytes;

    if (failed(
            runPasses(*module, [&](OpPassManager &passes) { addCodePasses(passes, target.isa); })))
      return failure();
    FailureOr<Code> code = generateCode(*module, target);
    if (failed(code))
      return failure();
    result.llvmIR = std::move(code->llvmIR);
    result.assembly = std::move(code->assembly);
    // What the assembler finds is news in any variant.
    quiet = false;
    return assembles ? assemble() : success();
  });
}

LogicalResult Attempt::assemble() {
  const Target &target = request.target;
  Location loc = ModuleOp(request.source).getBody()->front().getLoc();
  StringRef prefix = request.general ? "in the general variant, " : "";
  llvm::Expected<Assembled> assembled =
      target.isa == Isa::PTX ? request.options.assembler->assemble(result.assembly, target)
                             : assembleCodeObject(result.assembly, target.chip);
  if (!assembled)
    return emitError(loc, llvm::toString(assembled.takeError()));
  // Left to choose how many blocks share a processor, ptxas may spill to fit one more.
  if (size_t bounds = result.assembly.find(".reqntid");
      assembled->spillBytes && bounds != std::string::npos &&
      !StringRef(result.assembly).contains(".minnctapersm")) {
    std::string alone = std::string(result.assembly).insert(bounds, ".minnctapersm 1\n");
    std::optional<Assembled> roomier =
        llvm::expectedToOptional(request.options.assembler->assemble(alone, target));
    if (roomier && roomier->spillBytes < assembled->spillBytes) {
      *assembled = std::move(*roomier);
      result.assembly = std::move(alone);
    }
  }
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
  if (target.hasRoles() && report.registers < entry && !ignored &&
      llvm::any_of(report.roles, [&](Report::Role role) { return role.registers > entry; }))
    return emitError(loc) << "ptxas starts each thread with " << report.registers
                          << " registers and not " << entry << ", so the roles' budgets would hang";
  return success();
}
