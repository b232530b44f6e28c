// Names an export and writes its header.

#include "raddle/Export/ExportC.h"

#include "Object.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace raddle;
using bundle::ElementType;
using bundle::Parameter;

static bool isWordCharacter(char c) { return isAlnum(c) || c == '_'; }

static std::string toWord(std::string name) {
  std::ranges::replace_if(name, std::not_fn(isWordCharacter), '_');
  return name;
}

/// Keeps `text` from ending a comment, or its line.
static std::string toComment(std::string text) {
  for (size_t i = 0; i < text.size(); ++i)
    if (!isPrint(text[i]) ||
        (i > 0 && (text.compare(i - 1, 2, "*/") == 0 || text.compare(i - 1, 2, "/*") == 0)))
      text[i] = ' ';
  return text;
}

static std::string getArrayType(const Parameter &array) {
  return formatv("RaddleArray{0}d{1}", array.getRank(), StringRef(getName(array.type)).upper());
}

/// A float that C has no type for is passed as its bits.
static std::string getScalarType(ElementType type) {
  if (type == ElementType::F32 || type == ElementType::F64)
    return type == ElementType::F32 ? "float" : "double";
  bool isSigned = !isFloat(type) && !isUnsigned(type) && type != ElementType::I1;
  return formatv("{0}int{1}_t", isSigned ? "" : "u", 8 * getByteWidth(type));
}

namespace {
class HeaderWriter {
public:
  HeaderWriter(raw_ostream &out, const bundle::Bundle &bundle, StringRef symbol)
      : out(out), bundle(bundle), symbol(symbol) {
    for (const Parameter &parameter : bundle.parameters)
      names.push_back(parameter.name.empty() ? "arg" + utostr(names.size())
                                             : toComment(parameter.name));
  }

  void write() {
    out << formatv(
               "/* '{0}', compiled by Raddle for {1}. Link its object file and libraddle-rt.\n",
               toComment(bundle.name),
               toComment(join(map_range(bundle.targets, std::mem_fn(&bundle::Target::name)), ", ")))
        << R"( *
 * Each function works on the calling thread's HIP device, or in the primary context of its CUDA
 * device, and is thread-safe. After a failure, raddleGetLastError says why. */
)" << formatv("\n#ifndef EXPORTED_{0}\n#define EXPORTED_{0}\n", symbol)
        << "\n#include \"raddle-c/Runtime.h\"\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n";
    StringSet<> defined;
    for (const Parameter &parameter : bundle.parameters)
      if (parameter.isArray() && defined.insert(getArrayType(parameter)).second)
        writeArrayType(parameter);
    writeFunctions();
    out << "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  }

private:
  /// Other exports may define the same type.
  void writeArrayType(const Parameter &array) {
    std::string type = getArrayType(array);
    out << formatv("\n#ifndef DEFINED_{0}\n#define DEFINED_{0}\ntypedef struct {0} ", type)
        << "{\n  void *data; /* the device address of the element at index 0 */\n";
    if (array.getRank() > 0)
      out << "  int64_t extents[" << array.getRank() << "];\n"
          << "  const int64_t *strides; /* in elements; NULL means dense and row-major */\n";
    out << "} " << type << ";\n#endif\n";
  }

  enum class Outputs : uint8_t { Omitted, Read, Set };

  /// Names stand in comments, because any word may be a macro in the file that includes this.
  void declare(StringRef suffix, Outputs outputs, ArrayRef<StringRef> others) {
    std::vector<std::string> list;
    for (auto [parameter, name] : zip(bundle.parameters, names)) {
      if (!parameter.isArray())
        list.push_back(getScalarType(parameter.type) + " /* " + name + " */");
      else if (!parameter.output || outputs != Outputs::Omitted)
        list.push_back(formatv("{0}{1} * /* {2} */",
                               parameter.output && outputs == Outputs::Set ? "" : "const ",
                               getArrayType(parameter), name));
    }
    list.insert(list.end(), others.begin(), others.end());
    out << "RaddleStatus " << symbol << suffix << "(\n    " << join(list, ",\n    ") << ");\n";
  }

  void writeFunctions() {
    out << "\n/* Loads the code, as the first call of any function here does. Call it before a "
           "graph"
        << " is captured. */\nRaddleStatus " << symbol << "_load(void);\n";
    if (any_of(bundle.parameters, std::mem_fn(&Parameter::output))) {
      out << "\n/* Sets the extents of each output, which the caller allocates dense and row-major."
          << " The inputs need\n * no data yet. */\n";
      declare("_output_shapes", Outputs::Set, {});
    }
    out << "\n/* Gives the bytes of workspace that a call needs. The inputs need no data yet. */\n";
    declare("_workspace_size", Outputs::Omitted, {"size_t * /* workspace_size */"});

    out << "\n/* Queues the call on a CUstream or hipStream_t. The workspace is 256-byte aligned, "
           "or "
           "NULL"
        << " if none is needed.\n";
    for (auto [parameter, name] : zip(bundle.parameters, names))
      if (parameter.written)
        out << " * Writes `" << name << "`.\n";
    for (const bundle::Target &target : bundle.targets)
      for (const bundle::Condition &condition : target.conditions)
        out << " * On " << toComment(target.name + ", requires: " + condition.text) << "\n";
    out << " */\n";
    declare("", Outputs::Read,
            {"void * /* workspace */", "size_t /* workspace_size */", "void * /* stream */"});
  }

  raw_ostream &out;
  const bundle::Bundle &bundle;
  StringRef symbol;
  std::vector<std::string> names;
};
} // namespace

bundle::Result<Exported> raddle::exportC(const bundle::Bundle &bundle, std::string name) {
  if (!all_of(name, isWordCharacter))
    return bundle::makeError("'", name, "' cannot be part of a C name");
  Exported exported{name.empty() ? toWord(bundle.name) : std::move(name), {}, {}};
  if (exported.name.empty())
    return bundle::makeError("the kernel has no name, so the export must be given one");
  // The prefix keeps a kernel called "select" or "log" from replacing the C library's function.
  std::string symbol = "raddle_" + exported.name;
  raw_string_ostream header(exported.header);
  HeaderWriter(header, bundle, symbol).write();
  bundle::Result<std::string> object = writeObject(bundle, symbol);
  RADDLE_TRY(object);
  exported.object = std::move(*object);
  return exported;
}
