// Opens devices, loads bundles on them, and runs one kernel.

#include "Backend.h"

#include "Compiler.h"

#include <nanobind/stl/unique_ptr.h>

#include <vector>

namespace raddle::python {
namespace {

struct Bundle {
  explicit Bundle(const nb::bytes &bytes) {
    check(raddleBundleRead(bytes.data(), bytes.size(), &handle));
  }
  Bundle(const Bundle &) = delete;
  ~Bundle() { raddleBundleDestroy(handle); }

  nb::list getParameters() const {
    nb::list list;
    for (size_t i = 0; i < raddleBundleGetParameterCount(handle); ++i) {
      RaddleParameter each;
      check(raddleBundleGetParameter(handle, i, &each));
      nb::object rank = each.kind == RaddleArray ? nb::cast(each.rank) : nb::none();
      list.append(nb::make_tuple(each.name, each.type, rank, each.written != 0, each.output != 0));
    }
    return list;
  }

  nb::list getTargets() const {
    nb::list names;
    for (size_t i = 0; const char *name = raddleBundleGetTargetName(handle, i); ++i)
      names.append(name);
    return names;
  }

  RaddleBundle *handle = nullptr;
};

} // namespace

nb::handle Backend::getDefault(Place place) {
  static auto &backends = *new std::vector<std::pair<Place, nb::object>>;
  for (const auto &[known, backend] : backends)
    if (known == place)
      return backend;
  nb::object backend = importFromHost("backends", "open_default")(place.driver, place.ordinal);
  return backends.emplace_back(place, std::move(backend)).second;
}

std::unique_ptr<Backend> Backend::openGpu(RaddleDriver driver, int ordinal) {
  auto backend = std::make_unique<Backend>(Kind::Gpu);
  if (raddleDeviceOpen(driver, nullptr, ordinal, &backend->device) != RaddleSuccess)
    raiseLastError(RaddleDriverError);
  backend->processors = raddleDeviceGetProcessorCount(backend->device);
  return backend;
}

std::unique_ptr<Backend> Backend::openEmulator(const char *options) {
  const CompilerLibrary &library = CompilerLibrary::get();
  auto backend = std::make_unique<Backend>(Kind::Emulator);
  check(library.raddleEmulatorCreate(options, &backend->emulator));
  backend->device = library.raddleEmulatorGetDevice(backend->emulator);
  backend->processors = raddleDeviceGetProcessorCount(backend->device);
  return backend;
}

Backend::~Backend() {
  for (auto &[key, entry] : loaded)
    raddleFunctionDestroy(entry.second);
  if (emulator)
    CompilerLibrary::get().raddleEmulatorDestroy(emulator);
  else
    raddleDeviceDestroy(device);
}

const RaddleFunction *Backend::load(nb::handle code) {
  if (auto found = loaded.find(code.ptr()); found != loaded.end())
    return found->second.second;
  const RaddleBundle *bundle = nb::cast<const Bundle &>(code).handle;
  RaddleFunction *function = nullptr;
  RaddleStatus status;
  {
    nb::gil_scoped_release release;
    status = raddleFunctionLoad(device, bundle, nullptr, &function);
  }
  check(status);
  auto [entry, isNew] = loaded.try_emplace(code.ptr(), nb::borrow(code), function);
  const RaddleFunction *kept = entry->second.second;
  if (!isNew) {
    nb::gil_scoped_release release;
    raddleFunctionDestroy(function);
  } else if (const char *remark = raddleFunctionGetLoadRemark(kept); *remark && kind == Kind::Gpu) {
    importFromHost("notices", "report_load")(raddleBundleGetName(bundle), remark);
  }
  return kept;
}

RaddleStatus Backend::run(Action action, nb::handle code, std::span<const RaddleArgument> arguments,
                          std::span<std::byte> workspace, void *stream) {
  if (action == Action::Check && kind != Kind::Interpreter)
    return raddleFunctionCheck(load(code), arguments.data(), arguments.size(), workspace.data(),
                               workspace.size());
  if (kind == Kind::Gpu) {
    const RaddleFunction *function = load(code);
    // The driver waits when its queue is full.
    nb::gil_scoped_release release;
    return raddleFunctionLaunch(function, arguments.data(), arguments.size(), workspace.data(),
                                workspace.size(), stream);
  }
  const CompilerLibrary &library = CompilerLibrary::get();
  if (kind == Kind::Emulator) {
    const RaddleFunction *function = load(code);
    nb::gil_scoped_release release;
    return library.raddleEmulatorRun(emulator, function, arguments.data(), arguments.size());
  }
  auto text = nb::cast<nb::bytes>(code);
  RaddleBytes source{text.data(), text.size()};
  nb::gil_scoped_release release;
  RaddleResult *result = nullptr;
  auto *interpret =
      action == Action::Check ? library.raddleInterpretCheck : library.raddleInterpret;
  RaddleStatus status = interpret(source, nullptr, arguments.data(), arguments.size(), &result);
  library.raddleResultDestroy(result);
  return status;
}

nb::str Backend::takeSharedAccesses() {
  const CompilerLibrary &library = CompilerLibrary::get();
  RaddleResult *result = nullptr;
  RaddleStatus status;
  {
    nb::gil_scoped_release release;
    status = library.raddleEmulatorTakeSharedAccesses(emulator, &result);
  }
  std::unique_ptr<RaddleResult, void (*)(RaddleResult *)> owned(result,
                                                                library.raddleResultDestroy);
  check(status);
  RaddleBytes text = library.raddleResultGetArtifact(result, "accesses");
  return nb::str(static_cast<const char *>(text.data), text.size);
}

void defineBackend(nb::module_ &module) {
  nb::enum_<RaddleDriver>(module, "Driver")
      .value("NONE", RaddleAnyDriver)
      .value("CUDA", RaddleCuda)
      .value("HIP", RaddleHip);

  module.def("count_global_bytes", [](bool counts) {
    uint64_t read = 0, written = 0;
    check(CompilerLibrary::get().raddleEmulatorCountGlobalBytes(counts, &read, &written));
    return nb::make_tuple(read, written);
  });

  nb::class_<Bundle>(module, "Bundle")
      .def(nb::init<const nb::bytes &>())
      .def_prop_ro("name", [](const Bundle &self) { return raddleBundleGetName(self.handle); })
      .def_prop_ro("parameters", &Bundle::getParameters)
      .def_prop_ro("targets", &Bundle::getTargets);

  nb::class_<Backend>(module, "Backend", nb::dynamic_attr())
      .def_static("gpu", &Backend::openGpu)
      .def_static("emulator", &Backend::openEmulator)
      .def_static("interpreter",
                  [] { return std::make_unique<Backend>(Backend::Kind::Interpreter); })
      .def_prop_ro("architecture",
                   [](const Backend &self) { return raddleDeviceGetArchitecture(self.device); })
      .def_prop_ro("target_name",
                   [](const Backend &self) { return raddleDeviceGetTargetName(self.device); })
      .def_prop_ro("shared_bytes",
                   [](const Backend &self) { return raddleDeviceGetSharedBytes(self.device); })
      .def("take_shared_accesses", &Backend::takeSharedAccesses)
      .def_rw("processors", &Backend::processors)
      .def_rw("target_id", &Backend::targetId)
      .def_rw("poisons", &Backend::poisons);
}

} // namespace raddle::python
