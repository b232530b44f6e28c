// Drives the lowering: tiles to scalars, roles to branches, and all of it to the LLVM dialect.

#include "Addressing.h"

#include "raddle/Analysis/ValueFlow.h"
#include "raddle/Dialect/Aref/IR/Aref.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tilegpu;

static void lowerType(Type type, SmallVectorImpl<Type> &lowered) {
  Builder builder(type.getContext());
  if (auto future = dyn_cast<FutureType>(type))
    type = future.getValue();
  if (hasLayout(type)) {
    Type element = lowerElement(cast<ShapedType>(type).getElementType());
    int64_t count = getLayout(type).count(Hardware::Register);
    if (isPacked(element, count))
      lowered.append(count / 2, VectorType::get(2, element));
    else
      lowered.append(count, element);
  } else if (auto array = dyn_cast<MemRefType>(type)) {
    lowered.push_back(LLVM::LLVMPointerType::get(
        type.getContext(), tile::isOnChip(array) ? kSharedSpace : kGlobalSpace));
    lowered.append((2 + Array::hasStarts(array)) * array.getRank(), builder.getI64Type());
  } else if (isa<SumType>(type)) {
    lowered.append({builder.getI32Type(), builder.getI1Type()});
  } else {
    lowered.push_back(isa<SharedType, TmemType, MemoryType>(type) ? builder.getI32Type()
                                                                  : lowerElement(type));
  }
}

namespace {
class LoweringPattern : public ConversionPattern {
public:
  LoweringPattern(const TypeConverter &types, MLIRContext *context, StringRef opName,
                  Lowerings::Function lower, const KernelState &kernel)
      : ConversionPattern(types, opName, /*benefit=*/1, context), lower(std::move(lower)),
        kernel(kernel) {}

  LogicalResult matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                                ConversionPatternRewriter &rewriter) const override {
    Emitter emitter(kernel, op, rewriter);
    Results flat = lower(op, operands, emitter);
    SmallVector<SmallVector<Value>> results;
    ArrayRef<Value> rest = flat;
    for (Type type : op->getResultTypes()) {
      SmallVector<Type> lowered;
      lowerType(type, lowered);
      results.emplace_back(rest.take_front(lowered.size()));
      rest = rest.drop_front(lowered.size());
    }
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }

private:
  Lowerings::Function lower;
  const KernelState &kernel;
};
} // namespace

/// What is known of parameters, by their distance from the end, which the lowering keeps.
using Ranges = DenseMap<unsigned, Attribute>;

/// Replaces the ops that the launch computes by new parameters, from position `first` on.
static Ranges passLaunchValues(func::FuncOp kernel, unsigned first) {
  Ranges ranges;
  std::vector<bundle::Expr> values = collectLaunchValues(kernel);
  SmallVector<std::pair<Operation *, size_t>> marked;
  kernel.walk([&](Operation *op) {
    if (op->hasAttr(kAtLaunchAttr))
      marked.emplace_back(op,
                          llvm::find(values, *getLaunchValue(op->getResult(0))) - values.begin());
  });
  for (size_t count = values.size(); count > 0; --count)
    (void)kernel.insertArgument(first, IndexType::get(kernel.getContext()), /*argAttrs=*/{},
                                kernel.getLoc());
  for (auto [op, index] : marked) {
    op->getResult(0).replaceAllUsesWith(kernel.getArgument(first + index));
    if (auto range = op->getAttrOfType<DenseI64ArrayAttr>(kAtLaunchAttr); range[0] != INT64_MIN)
      ranges[kernel.getNumArguments() - first - index] =
          LLVM::ConstantRangeAttr::get(kernel.getContext(), APInt(64, range[0], /*isSigned=*/true),
                                       APInt(64, range[1], /*isSigned=*/true) + 1);
    op->erase();
  }
  return ranges;
}

/// Adds the tensor maps to the parameters, and computes at the entry what all ops share.
static Ranges prepare(func::FuncOp kernel, ArrayRef<TensorMap> maps, KernelState &state) {
  auto pointer = LLVM::LLVMPointerType::get(kernel.getContext());
  unsigned first = kernel.getNumArguments();
  // What the source says of its parameters is for the launch plan, and would not survive their
  // split.
  kernel.removeArgAttrsAttr();
  for (unsigned index : llvm::seq<unsigned>(first, first + maps.size()))
    (void)kernel.insertArgument(index, pointer, /*argAttrs=*/{}, kernel.getLoc());
  Emitter e(state, kernel, OpBuilder::atBlockBegin(&kernel.front()));
  // The conversion replaces the parameters, but not an op that takes one.
  auto addresses = llvm::map_to_vector(kernel.getArguments().drop_front(first), [&](Value map) {
    return state.vendor.getRoles()->openTensorMap(e, map);
  });
  kernel.walk([&](Operation *op) {
    if (std::optional<TensorMap> map = getTensorMap(state.target, op))
      state.tensorMaps[op] = {*map, addresses[llvm::find(maps, *map) - maps.begin()]};
  });
  Ranges ranges = passLaunchValues(kernel, first);

  OpBuilder outside(kernel);
  auto shared = LLVM::GlobalOp::create(
      outside, kernel.getLoc(), LLVM::LLVMArrayType::get(e.getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, (kernel.getName() + "_shared").str(), /*value=*/Attribute(),
      kBankLineBytes * kSwizzleLines, kSharedSpace);
  state.sharedBase = LLVM::AddressOfOp::create(e, shared);
  Int thread = e(state.vendor.getThreadIndex(e));
  state.lane = thread % state.target.lanes;
  // Only through a shuffle does the assembler see that all lanes agree, and use scalar registers.
  state.warp = state.vendor.shuffle(e, thread / state.target.lanes, e.i32(0));
  return ranges;
}

static Results lowerGroupIndex(GroupIndexOp, Operands<GroupIndexOp>, Emitter &e) {
  return {e(e.kernel.warp) / e.target.warpsPerGroup};
}

static LogicalResult lowerTiles(func::FuncOp kernel, const KernelState &state) {
  MLIRContext *context = kernel.getContext();
  TypeConverter types;
  types.addConversion([](Type type, SmallVectorImpl<Type> &lowered) {
    lowerType(type, lowered);
    return std::optional(success());
  });

  Lowerings lowerings;
  lowerings.add(lowerGroupIndex);
  addArrayLowerings(lowerings);
  addCopyLowerings(lowerings);
  addDirectLowerings(lowerings);
  addElementwiseLowerings(lowerings, context);
  addFmaDotLowerings(lowerings);
  addRegisterLowerings(lowerings);
  addSharedMemoryLowerings(lowerings);
  addWarpDotLowerings(lowerings);
  state.vendor.addLowerings(lowerings);

  RewritePatternSet patterns(context);
  for (const auto &[name, lower] : lowerings.getFunctions())
    patterns.add<LoweringPattern>(types, context, name, lower, state);
  populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns, types);

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([&](Operation *op) {
    return types.isLegal(op) && !isa<tile::TileDialect, TileGPUDialect>(op->getDialect());
  });
  target.addLegalOp<LeaderOp>();
  target.addDynamicallyLegalOp<func::FuncOp>(
      [&](func::FuncOp op) { return types.isSignatureLegal(op.getFunctionType()); });
  scf::populateSCFStructuralTypeConversions(types, patterns);
  return applyFullConversion(kernel, target, std::move(patterns));
}

static void moveBody(Region &from, Emitter &e) {
  e.getBlock()->getOperations().splice(e.getInsertionPoint(), from.front().getOperations());
}

/// Whether all that the role does, it does on one thread.
static bool onlyLeads(Region &role) {
  WalkResult result = role.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (isa<LeaderOp>(op))
      return WalkResult::skip();
    return WalkResult(success(op->getNumRegions() || isMemoryEffectFree(op)));
  });
  return !result.wasInterrupted();
}

static void lowerRoles(func::FuncOp kernel, const KernelState &state) {
  aref::ParallelOp parallel = *kernel.getOps<aref::ParallelOp>().begin();
  // The leader's whole warp runs the loops, so that their scalars can be in uniform registers.
  for (Region &body : parallel.getBodies()) {
    if (!contains<LeaderOp>(parallel) || body.front().empty() || !onlyLeads(body))
      continue;
    Block ops;
    ops.getOperations().splice(ops.end(), body.front().getOperations());
    Emitter e(state, parallel, OpBuilder::atBlockEnd(&body.front()));
    int64_t first = parallel.getGroupsBefore(body.getRegionNumber()) * state.target.warpsPerGroup;
    e.when(e(state.warp).equals(first), [&] {
      e.getBlock()->getOperations().splice(e.getInsertionPoint(), ops.getOperations());
    });
  }

  kernel.walk([&](LeaderOp leader) {
    Emitter e(state, leader, OpBuilder(leader));
    e.when(e.getWarp().equals(0), [&] {
      e.when(state.vendor.getRoles()->elect(e), [&] { moveBody(leader.getRegion(), e); });
      state.vendor.syncWarp(e);
    });
    leader.erase();
  });

  Emitter e(state, parallel, OpBuilder(parallel));
  int64_t entry = state.target.getEntryRegisters(parallel.getTotalGroups());
  for (Region &body : parallel.getBodies()) {
    unsigned role = body.getRegionNumber();
    scf::IfOp branch;
    if (role + 1 < parallel.getNumRegions()) {
      int64_t end = parallel.getGroupsBefore(role + 1) * state.target.warpsPerGroup;
      branch = scf::IfOp::create(e, e(state.warp).below(end), /*withElseRegion=*/true);
      e.setInsertionPoint(branch.thenYield());
    }
    if (state.target.hasRoles())
      state.vendor.getRoles()->setRegisters(e, entry,
                                            parallel.getRole(role).getRegisters().value_or(entry));
    moveBody(body, e);
    if (branch)
      e.setInsertionPoint(branch.elseYield());
  }
  parallel.erase();
}

/// Lets a marked loop end when its first variable is false.
static void addExit(scf::ForOp loop) {
  SmallVector<Value> inits = {loop.getLowerBound()};
  llvm::append_range(inits, loop.getInitArgs());
  OpBuilder builder(loop);
  auto test = [&](OpBuilder &inner, Location loc, ValueRange state) {
    auto less = loop.getUnsignedCmp() ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt;
    Value remains = arith::CmpIOp::create(inner, loc, less, state[0], loop.getUpperBound());
    scf::ConditionOp::create(inner, loc, arith::AndIOp::create(inner, loc, remains, state[1]),
                             state);
  };
  auto result = scf::WhileOp::create(builder, loop.getLoc(), ValueRange(inits).getTypes(), inits,
                                     test, nullptr);
  Operation *yield = loop.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  yield->insertOperands(0, Value(arith::AddIOp::create(builder, loop.getLoc(),
                                                       loop.getInductionVar(), loop.getStep())));
  result.getAfter().takeBody(loop.getRegion());
  loop.replaceAllUsesWith(result.getResults().drop_front());
  loop.erase();
}

/// Each branch splits its block and moves what follows it, so the last one goes first.
static void lowerControl(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(kernel.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(kernel.getContext());
  // The conversion that follows reports any that is left.
  for (Operation *op : ops)
    (void)applicator.matchAndRewrite(op, rewriter);
}

static LogicalResult lowerScalars(func::FuncOp kernel) {
  lowerControl(kernel);
  MLIRContext *context = kernel.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect, math::MathDialect,
                scf::SCFDialect>(op->getDialect());
  });
  return applyFullConversion(kernel, target, std::move(patterns));
}

std::string raddle::getEntryName(StringRef name) {
  std::string entry = ("raddle_" + name).str();
  std::ranges::replace_if(entry, [](char c) { return !llvm::isAlnum(c); }, '_');
  return entry;
}

/// A grid's loop seldom repeats, and what is hoisted out of it takes registers in all of the
/// kernel.
static void forbidHoisting(scf::ForOp loop) {
  MLIRContext *context = loop.getContext();
  auto licm = LLVM::LoopLICMAttr::get(context, /*disable=*/BoolAttr::get(context, true), {});
  loop->setAttr("loop_annotation",
                LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, {}, {}, licm, {}, {}, {}, {}, {},
                                              {}, {}, {}, {}));
}

LogicalResult raddle::lowerToLLVM(func::FuncOp kernel, const Target &target, const Vendor &vendor) {
  kernel.setName(getEntryName(kernel.getName()));
  KernelState state{target, vendor};
  SmallVector<TensorMap> maps = collectTensorMaps(target, kernel);
  Ranges ranges = prepare(kernel, maps, state);
  kernel.walk([](scf::ForOp loop) {
    if (isGridLoop(loop))
      forbidHoisting(loop);
  });
  if (failed(lowerTiles(kernel, state)))
    return failure();
  for (BlockArgument map : kernel.getArguments().take_back(maps.size()))
    vendor.getRoles()->declareTensorMap(kernel, map.getArgNumber());
  for (auto [distance, range] : ranges)
    kernel.setArgAttr(kernel.getNumArguments() - distance, LLVM::LLVMDialect::getRangeAttrName(),
                      range);
  lowerRoles(kernel, state);
  kernel.walk([](scf::ForOp loop) {
    if (loop->hasAttr(kWhileAttr))
      addExit(loop);
  });
  expandMath(kernel, vendor);
  return lowerScalars(kernel);
}
