// Translates to LLVM IR, optimizes, and runs the code generator.

#include "CodeGen.h"

#include "raddle/Target/BackEnds.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace raddle;

/// The oldest that has the number of blocks among the hidden arguments.
static constexpr uint32_t kCodeObjectVersion = 500;
static constexpr unsigned kSharedSpace = 3;

/// MLIR cannot say these things of inline assembly.
static void annotateAssembly(Function &function) {
  function.setConvergent();
  for (Instruction &instruction : instructions(function)) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call || !call->isInlineAsm())
      continue;
    call->setDoesNotThrow();
    if (cast<InlineAsm>(call->getCalledOperand())->hasSideEffects()) {
      // Whole warps execute it, so it must not be copied into the arms of a branch.
      call->setConvergent();
    } else {
      call->setDoesNotAccessMemory();
      call->addFnAttr(llvm::Attribute::WillReturn);
    }
  }
}

/// The loops already have their final shape, so this only cleans up scalar code. The standard
/// pipelines would also peel, unroll and unswitch them, and copy every matrix instruction.
/// Hoisting is left to the assembler, which knows how many registers there are.
static constexpr StringLiteral kPtxPipeline =
    "function(nvvm-intr-range,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "correlated-propagation,loop(loop-rotate),gvn,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg)";
/// The attributor finds which of the hidden arguments a kernel can do without.
static constexpr StringLiteral kAmdgpuPipeline =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,"
    "loop(loop-rotate),early-cse,instcombine<no-verify-fixpoint>,adce,simplifycfg),"
    "amdgpu-attributor";

/// Unless told that they are apart, the back end waits for all loads into the LDS before each
/// access to it. The kernel has waits of its own.
static void separateStreams(Function &function) {
  LLVMContext &context = function.getContext();
  MDBuilder builder(context);
  MDNode *domain = builder.createAliasScopeDomain("lds");
  MDNode *streams = MDNode::get(context, builder.createAliasScope("streams", domain));
  MDNode *others = MDNode::get(context, builder.createAliasScope("others", domain));
  for (Instruction &op : instructions(function)) {
    if (!op.mayReadOrWriteMemory() || none_of(op.operands(), [](Value *operand) {
          return operand->getType()->isPointerTy() &&
                 operand->getType()->getPointerAddressSpace() == kSharedSpace;
        }))
      continue;
    bool isStream = isa<CallInst>(op) && op.mayWriteToMemory();
    op.setMetadata(LLVMContext::MD_alias_scope, isStream ? streams : others);
    op.setMetadata(LLVMContext::MD_noalias, isStream ? others : streams);
  }
}

/// Puts each instruction just before its first user among `ops`, which lie before `end`.
static void sinkWithin(ArrayRef<Instruction *> ops, BasicBlock &block, BasicBlock::iterator end) {
  // LLVM would number the whole block again after each move.
  DenseMap<Value *, size_t> waiting;
  for (auto [position, op] : enumerate(ops))
    waiting[op] = position;
  auto isWaiting = [&](Value *value) { return waiting.contains(value); };
  auto isLast = [&](Instruction *op) { return none_of(op->users(), isWaiting); };
  for (Instruction *last : filter_to_vector(ops, isLast)) {
    for (SmallVector<Instruction *> path = {last}; !path.empty();) {
      std::optional<size_t> latest;
      for (Value *operand : make_filter_range(path.back()->operand_values(), isWaiting))
        latest = std::max(latest.value_or(0), waiting[operand]);
      if (latest) {
        path.push_back(ops[*latest]);
        continue;
      }
      waiting.erase(path.back());
      path.pop_back_val()->moveBefore(block, end);
    }
  }
}

/// Ops are lowered a whole tile at a time, which would keep every intermediate tile in registers.
/// This moves each instruction down to its first user, though never past one with a side effect,
/// so that elements are finished one after another and the schedule's order is kept.
static void sinkToUsers(BasicBlock &block) {
  SmallVector<Instruction *> run;
  for (Instruction &op : make_early_inc_range(make_range(block.getFirstNonPHIIt(), block.end()))) {
    run.push_back(&op);
    if (op.mayHaveSideEffects() || op.isTerminator())
      sinkWithin(std::exchange(run, {}), block, std::next(op.getIterator()));
  }
}

static Error optimize(Module &module, TargetMachine &machine, Isa isa) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraphs;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraphs);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  ModulePassManager passes;
  if (Error error =
          builder.parsePassPipeline(passes, isa == Isa::PTX ? kPtxPipeline : kAmdgpuPipeline))
    return error;
  passes.run(module, modules);
  for (Function &function : module) {
    for_each(function, sinkToUsers);
    if (isa == Isa::AMDGPU)
      separateStreams(function);
  }
  return Error::success();
}

/// ptxas ends a string at an escaped quote too, and would read the rest of a file's name as code.
static std::string withOctalQuotes(StringRef ptx) {
  std::string result;
  for (size_t at = 0; at < ptx.size(); ++at) {
    result += ptx[at];
    if (ptx[at] == '\\' && ++at < ptx.size())
      result += ptx[at] == '"' ? "042" : ptx.substr(at, 1);
  }
  return result;
}

FailureOr<Code> raddle::generateCode(mlir::ModuleOp source, const raddle::Target &target) {
  initializeBackEnds();
  Triple triple(target.triple);
  std::string problem;
  const llvm::Target *backEnd = TargetRegistry::lookupTarget(triple, problem);
  if (!backEnd)
    return source.emitError(problem);
  std::unique_ptr<TargetMachine> machine(backEnd->createTargetMachine(
      triple, target.chip, target.features, TargetOptions(), std::nullopt));

  LLVMContext context;
  std::unique_ptr<Module> module = mlir::translateModuleToLLVMIR(source, context, "raddle");
  if (!module)
    return failure();
  module->setTargetTriple(triple);
  module->setDataLayout(machine->createDataLayout());
  for (Function &function : *module)
    if (!function.isDeclaration())
      annotateAssembly(function);
  if (target.isa == Isa::AMDGPU) {
    module->addModuleFlag(Module::Error, "amdhsa_code_object_version", kCodeObjectVersion);
    for (Function &function : *module)
      if (!function.isDeclaration())
        function.addFnAttr("target-cpu", target.chip);
  }
  if (Error error = optimize(*module, *machine, target.isa))
    return source.emitError(toString(std::move(error)));
  if (raw_string_ostream stream(problem); verifyModule(*module, &stream))
    return source.emitError("internal error: the LLVM IR is not valid: ") << problem;

  Code code;
  raw_string_ostream(code.llvmIR) << *module;
  SmallString<0> text;
  raw_svector_ostream stream(text);
  legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::AssemblyFile))
    return source.emitError("this LLVM cannot emit assembly for ") << target.name;
  passes.run(*module);
  code.assembly = target.isa == Isa::PTX ? withOctalQuotes(text) : text.str();
  return code;
}
