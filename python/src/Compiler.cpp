// Opens libraddle, and gives Python its compiler, linker and exporter.

#include "Compiler.h"

#include "Support.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <dlfcn.h>
#include <memory>

namespace raddle::python {
namespace {

RaddleBytes view(const nb::bytes &bytes) { return {bytes.data(), bytes.size()}; }

nb::object decode(const char *text) {
  return checked(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

nb::list convert(const RaddleDiagnostic *diagnostics, size_t count) {
  nb::list list;
  for (const RaddleDiagnostic &each : std::span(diagnostics, count))
    list.append(nb::make_tuple(each.severity, decode(each.file), each.line, each.column,
                               decode(each.message), convert(each.notes, each.noteCount)));
  return list;
}

/// Runs `produce` without the GIL. Gives the error or None, the artifacts and the diagnostics.
template <typename Produce>
nb::tuple collect(Produce produce) {
  const CompilerLibrary &library = CompilerLibrary::get();
  RaddleResult *result = nullptr;
  RaddleStatus status;
  {
    nb::gil_scoped_release release;
    status = produce(library, &result);
  }
  std::unique_ptr<RaddleResult, void (*)(RaddleResult *)> owner(result,
                                                                library.raddleResultDestroy);
  if (status == RaddleOutOfHostMemory)
    raiseLastError(status);
  nb::object error = status == RaddleSuccess ? nb::none() : decode(raddleGetLastError());
  nb::dict artifacts;
  for (size_t i = 0; const char *name = library.raddleResultGetArtifactName(result, i); ++i) {
    RaddleBytes bytes = library.raddleResultGetArtifact(result, name);
    artifacts[nb::str(name)] = nb::bytes(bytes.data, bytes.size);
  }
  size_t count = 0;
  const RaddleDiagnostic *diagnostics = library.raddleResultGetDiagnostics(result, &count);
  return nb::make_tuple(error, artifacts, convert(diagnostics, count));
}

class Compiler {
public:
  explicit Compiler(const std::optional<nb::bytes> &assembler) {
    check(library.raddleCompilerCreate(assembler ? assembler->c_str() : nullptr, &handle));
  }
  Compiler(const Compiler &) = delete;
  ~Compiler() { library.raddleCompilerDestroy(handle); }

  const char *getAssemblerVersion() {
    const char *version = nullptr;
    RaddleStatus status;
    {
      nb::gil_scoped_release release;
      status = library.raddleCompilerGetAssemblerVersion(handle, &version);
    }
    if (status != RaddleSuccess)
      raiseLastError(RaddleCompileError);
    return version;
  }

  nb::tuple compile(const nb::bytes &source, const std::string &options) {
    return collect([&, text = view(source)](const CompilerLibrary &, RaddleResult **result) {
      return library.raddleCompile(handle, text, nullptr, options.c_str(), result);
    });
  }

private:
  const CompilerLibrary &library = CompilerLibrary::get();
  RaddleCompiler *handle = nullptr;
};

} // namespace

const CompilerLibrary &CompilerLibrary::get() {
  static std::optional<CompilerLibrary> loaded;
  if (loaded)
    return *loaded;
  auto path = nb::cast<nb::bytes>(importFromHost("toolchain", "library_to_load")());
  void *handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  auto find = [&](const char *name) {
    void *address = handle ? dlsym(handle, name) : nullptr;
    if (!address)
      raise(PyExc_ImportError, std::string("cannot load Raddle's compiler: ") + dlerror());
    return address;
  };
#define RADDLE_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  CompilerLibrary library{RADDLE_COMPILER_FUNCTIONS(RADDLE_FIND)};
#undef RADDLE_FIND
  // Another thread may have come first while Python ran, and be using the table.
  return loaded ? *loaded : loaded.emplace(library);
}

void defineCompiler(nb::module_ &module) {
  nb::class_<Compiler>(module, "Compiler")
      .def(nb::init<const std::optional<nb::bytes> &>(), nb::arg("assembler").none())
      .def("assembler_version", &Compiler::getAssemblerVersion)
      .def("compile", &Compiler::compile);
  module.def("compiler_version", [] { return CompilerLibrary::get().raddleGetVersion(); });
  module.def("target_names", [] {
    nb::list names;
    for (size_t i = 0; const char *name = CompilerLibrary::get().raddleGetTargetName(i); ++i)
      names.append(name);
    return names;
  });
  module.def("describe_target", [](const char *target) {
    return CompilerLibrary::get().raddleDescribeTarget(target);
  });
  module.def("link", [](const std::string &plan, const std::vector<nb::bytes> &bundles) {
    std::vector<RaddleBytes> kernels;
    for (const nb::bytes &bundle : bundles)
      kernels.push_back(view(bundle));
    return collect([&](const CompilerLibrary &library, RaddleResult **result) {
      return library.raddleLink(plan.c_str(), kernels.data(), kernels.size(), result);
    });
  });
  module.def("count_work", [](const nb::bytes &source, const std::string &options) {
    return collect([&, text = view(source)](const CompilerLibrary &library, RaddleResult **result) {
      return library.raddleCountWork(text, nullptr, options.c_str(), result);
    });
  });
  module.def("export_c", [](const nb::bytes &bundle, const std::string &options) {
    return collect(
        [&, bytes = view(bundle)](const CompilerLibrary &library, RaddleResult **result) {
          return library.raddleExportC(bytes, options.c_str(), result);
        });
  });
}

} // namespace raddle::python
