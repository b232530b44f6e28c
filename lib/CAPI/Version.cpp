// What this build of the library is, and what it compiles for.

#include "raddle-c/Compiler.h"
#include "raddle/Target/BackEnds.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

#include <link.h>

using namespace raddle;

/// The linker puts this at the library's own ELF header.
extern "C" const ElfW(Ehdr) __ehdr_start // NOLINT(*-reserved-identifier,*-identifier-naming)
    __attribute__((visibility("hidden")));

/// The hash of the library's contents that the linker leaves in a note.
static std::string readBuildId() {
  const auto *base = reinterpret_cast<const char *>(&__ehdr_start);
  for (const auto &segment :
       llvm::ArrayRef(reinterpret_cast<const ElfW(Phdr) *>(base + __ehdr_start.e_phoff),
                      __ehdr_start.e_phnum)) {
    for (size_t at = 0; segment.p_type == PT_NOTE && at < segment.p_memsz;) {
      const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(base + segment.p_vaddr + at);
      size_t start = llvm::alignTo(at + sizeof(*note) + note->n_namesz, segment.p_align);
      if (note->n_type == NT_GNU_BUILD_ID)
        return llvm::toHex(llvm::StringRef(base + segment.p_vaddr + start, note->n_descsz),
                           /*LowerCase=*/true);
      at = llvm::alignTo(start + note->n_descsz, segment.p_align);
    }
  }
  llvm_unreachable("the library is linked with --build-id");
}

const char *raddleGetVersion() {
  static const std::string version =
      RADDLE_VERSION "+llvm" LLVM_VERSION_STRING "." + readBuildId().substr(0, 16);
  return version.c_str();
}

const char *raddleGetTargetName(size_t index) {
  return index < getTargets().size() ? getTargets()[index].name.data() : nullptr;
}

static std::string describe(const Target &target) {
  constexpr std::array kFamilies = {"", "ocp", "fnuz"};
  return llvm::formatv(
      "{0}", llvm::json::Value(llvm::json::Object{
                 {"shared_bytes", target.sharedBytes},
                 {"registers", target.registers.perProcessor},
                 {"lanes", target.lanes},
                 {"has_roles", target.hasRoles()},
                 {"rates", llvm::json::Object{{"matrix", target.matrix.rate},
                                              {"arithmetic", target.arithmeticRate},
                                              {"transcendental", target.transcendentalRate},
                                              {"shared_memory", target.sharedRate}}},
                 {"latencies", llvm::json::Object{{"fetch", target.latencies.fetch},
                                                  {"global", target.latencies.global},
                                                  {"matrix", target.latencies.matrix}}},
                 {"matrix_rows", target.matrix.m},
                 {"tensor_columns", target.matrix.columns},
                 {"float8", kFamilies[llvm::to_underlying(target.matrix.float8)]},
                 {"computes_in_bfloat16", target.computesInBfloat16},
                 {"copies_through_registers", target.copies.way == Copying::Registers}}));
}

const char *raddleDescribeTarget(const char *name) {
  static const auto descriptions = llvm::map_to_vector(getTargets(), describe);
  const Target *target = name ? Target::lookup(name) : nullptr;
  return target ? descriptions[target - getTargets().data()].c_str() : nullptr;
}
