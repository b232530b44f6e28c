// The order of the passes.

#include "raddle/Compiler/Pipelines.h"

#include "raddle/Conversion/TileGPUToNVVM/Passes.h"
#include "raddle/Conversion/TileGPUToROCDL/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Passes.h"
#include "raddle/Dialect/Aref/Transforms/Solve.h"
#include "raddle/Dialect/Tile/Transforms/Passes.h"
#include "raddle/Dialect/TileGPU/Transforms/Passes.h"

#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Transforms/Passes.h"

#include <array>

using namespace mlir;
using namespace raddle;

void raddle::addSplitPasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(tile::createTileSimplifyPass());
  kernel.addPass(tilegpu::createTileGPUExpandPass());
  kernel.addPass(tilegpu::createTileGPUMapGridPass());
  kernel.addPass(tilegpu::createTileGPUSplitPass());
  kernel.addPass(tilegpu::createTileGPUSkipMasksPass());
  kernel.addPass(tile::createTileNarrowLoopsPass());
  kernel.addPass(tilegpu::createTileGPUPrecomputePass());
}

void raddle::addSchedulePasses(OpPassManager &passes, aref::Solving &solving) {
  passes.addNestedPass<func::FuncOp>(aref::createArefSolvePass(solving));
  passes.addNestedPass<func::FuncOp>(aref::createArefSchedulePass());
}

static void addUnreportedSchedulePasses(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(aref::createArefSolvePass());
  passes.addNestedPass<func::FuncOp>(aref::createArefSchedulePass());
}

void raddle::addSpecializePasses(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(aref::createArefSpecializePass());
}

void raddle::addRingPasses(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(aref::createArefSizeRingsPass());
}

void raddle::addProofPasses(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(aref::createArefVerifyProtocolPass());
}

void raddle::addPipelinePasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(aref::createArefPipelinePass());
  kernel.addPass(tilegpu::createTileGPUCountWaitsPass());
  kernel.addPass(tilegpu::createTileGPUOrderMemoryPass());
}

void raddle::addMemoryPasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<func::FuncOp>();
  kernel.addPass(aref::createArefSynchronizePass());
  kernel.addPass(aref::createArefVerifyBarriersPass());
  kernel.addPass(aref::createArefLowerPass());
  kernel.addPass(tilegpu::createTileGPUAllocatePass());
}

void raddle::addCodePasses(OpPassManager &passes, Isa isa) {
  passes.addPass(isa == Isa::PTX ? nvvm::createConvertTileGPUToNVVMPass()
                                 : rocdl::createConvertTileGPUToROCDLPass());
  passes.addPass(createCSEPass());
  // Line directives let the emulator and profilers name the user's line, and change no code.
  passes.addPass(LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
}

namespace {
struct Observation : PassInstrumentation {
  Observation(ModuleOp module, const PassObserver &observer, LogicalResult &result)
      : module(module), observer(observer), result(result) {}

  void runAfterPass(Pass *pass, Operation *) override {
    // The adaptors that run nested passes have no name.
    if (succeeded(result) && !pass->getArgument().empty())
      result = observer(pass->getArgument(), module);
  }

  ModuleOp module;
  const PassObserver &observer;
  LogicalResult &result;
};
} // namespace

LogicalResult raddle::runPasses(ModuleOp module, function_ref<void(OpPassManager &)> add,
                                const PassObserver &observer) {
  PassManager passes(module.getContext());
  add(passes);
  LogicalResult observed = success();
  if (observer)
    passes.addInstrumentation(std::make_unique<Observation>(module, observer, observed));
  return failed(passes.run(module)) ? failure() : observed;
}

namespace {
struct Options : PassPipelineOptions<Options> {
  Option<std::string> target{*this, "target", llvm::cl::desc("The chip to compile for"),
                             llvm::cl::init("sm_90a")};
  Option<bool> general{*this, "general", llvm::cl::desc("Assume nothing about the arrays")};
};
} // namespace

void raddle::registerPipelines() {
  static constexpr std::array kStretches = {
      addSplitPasses, addUnreportedSchedulePasses, addSpecializePasses, addRingPasses,
      addProofPasses, addPipelinePasses,           addMemoryPasses};
  auto add = [](StringRef name, StringRef description, void (*last)(OpPassManager &),
                std::optional<Isa> isa = std::nullopt) {
    PassPipelineRegistration<Options>(
        name, description, [last, isa](OpPassManager &passes, const Options &options) {
          passes.addNestedPass<func::FuncOp>(
              tilegpu::createTileGPUConfigurePass({options.target, options.general}));
          for (auto *stretch : kStretches) {
            stretch(passes);
            if (stretch == last)
              break;
          }
          if (isa)
            addCodePasses(passes, *isa);
        });
  };
  add("raddle-to-tilegpu", "Compile tile IR as far as layouts", addSplitPasses);
  add("raddle-to-aref", "Compile tile IR as far as pipelined roles", addPipelinePasses);
  add("raddle-to-nvvm", "Compile tile IR to the LLVM and NVVM dialects", addMemoryPasses, Isa::PTX);
  add("raddle-to-rocdl", "Compile tile IR to the LLVM and ROCDL dialects", addMemoryPasses,
      Isa::AMDGPU);
}
