// Inline PTX as llvm.inline_asm.

#include "Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::nvvm;

static std::string getConstraint(Type type) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(type))
    return pointer.getAddressSpace() == kSharedSpace ? "r" : "l";
  if (type.isF32())
    return "f";
  if (type.isInteger(1))
    return "b";
  if (type.isInteger(16))
    return "h";
  return type.isInteger(32) ? "r" : "l";
}

static std::string braces(ArrayRef<std::string> names) {
  return "{" + llvm::join(names, ", ") + "}";
}

std::string Ptx::out(TypeRange types) {
  assert(inputs.empty() && "outputs come first");
  SmallVector<std::string> names;
  for (Type type : types) {
    names.push_back("$" + std::to_string(outputs.size()));
    outputs.push_back(type);
    constraints.push_back("=" + getConstraint(type));
  }
  return braces(names);
}

std::string Ptx::inOut(ValueRange values) {
  size_t first = outputs.size();
  std::string list = out(values.getTypes());
  for (auto [index, value] : llvm::enumerate(values)) {
    inputs.push_back(value);
    constraints.push_back(std::to_string(first + index));
  }
  return list;
}

std::string Ptx::in(Value value) {
  inputs.push_back(value);
  constraints.push_back(getConstraint(value.getType()));
  return "$" + std::to_string(constraints.size() - 1);
}

std::string Ptx::inList(ValueRange values) {
  return braces(llvm::map_to_vector(values, [&](Value value) { return in(value); }));
}

std::string Ptx::guard(Value mask) {
  return matchPattern(mask, m_One()) ? "" : "@" + in(mask) + " ";
}

Results Ptx::emit(const Twine &text, bool ordered) {
  Type result;
  if (outputs.size() == 1)
    result = outputs.front();
  else if (!outputs.empty())
    result = LLVM::LLVMStructType::getLiteral(e.getContext(), outputs);
  if (ordered)
    constraints.emplace_back("~{memory}");
  auto assembly = LLVM::InlineAsmOp::create(
      e, result, inputs, text.str(), llvm::join(constraints, ","), ordered,
      /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (outputs.size() <= 1)
    return assembly->getResults();
  return llvm::map_to_vector(llvm::seq<int64_t>(std::ssize(outputs)), [&](int64_t index) -> Value {
    return LLVM::ExtractValueOp::create(e, assembly.getRes(), index);
  });
}
