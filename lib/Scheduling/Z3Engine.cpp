// The engine on Z3's C API. Z3 is loaded on first use, and its symbols stay out of the process's.

#include "Engine.h"
#include "Failure.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>
#include <mutex>
#include <unistd.h>
#include <z3.h>

using namespace raddle::scheduling;
using llvm::ArrayRef;

// clang-format off
#define RADDLE_Z3_FUNCTIONS(X)                                                                     \
  X(del_config) X(del_context) X(get_bool_value) X(get_error_code) X(get_error_msg)                \
  X(get_numeral_int64) X(mk_bool_sort) X(mk_config) X(mk_const) X(mk_context) X(mk_false)          \
  X(mk_ge) X(mk_int64) X(mk_int_sort) X(mk_int_symbol) X(mk_not) X(mk_or) X(mk_params) X(mk_pble)  \
  X(mk_simple_solver) X(mk_string_symbol) X(mk_sub) X(model_dec_ref) X(model_eval)                 \
  X(model_inc_ref) X(params_inc_ref) X(params_dec_ref) X(params_set_bool) X(params_set_uint)       \
  X(set_error_handler) X(solver_assert) X(solver_check_assumptions) X(solver_dec_ref)              \
  X(solver_get_model) X(solver_get_statistics) X(solver_inc_ref) X(solver_set_params)              \
  X(stats_dec_ref) X(stats_get_key) X(stats_get_uint_value) X(stats_inc_ref) X(stats_is_uint)      \
  X(stats_size) X(update_param_value)
// clang-format on

namespace {

struct Api {
#define RADDLE_DECLARE(name) decltype(&Z3_##name) name = nullptr;
  RADDLE_Z3_FUNCTIONS(RADDLE_DECLARE) // NOLINT(readability-identifier-naming)
#undef RADDLE_DECLARE
  std::string error;
};

/// The wheel's copy, which lies beside this code, or else the one that it was built against.
std::string findLibrary() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void *>(&findLibrary), &self) && self.dli_fname) {
    llvm::SmallString<256> path(llvm::sys::path::parent_path(self.dli_fname));
    llvm::sys::path::append(path, "librdz3.so");
    if (llvm::sys::path::has_parent_path(path) && access(path.c_str(), R_OK) == 0)
      return path.str().str();
  }
  return RADDLE_Z3;
}

Api load() {
  Api api;
  void *library = dlopen(findLibrary().c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) {
    api.error = dlerror();
    return api;
  }
#define RADDLE_LOAD(name)                                                                          \
  if (!(api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "Z3_" #name))))             \
    api.error = "it has no Z3_" #name;
  RADDLE_Z3_FUNCTIONS(RADDLE_LOAD)
#undef RADDLE_LOAD
  return api;
}

class Z3Engine final : public Engine {
public:
  explicit Z3Engine(const Api &api) : z3(api) {}

  ~Z3Engine() override {
    release();
    if (context)
      z3.del_context(context);
  }

  void reset(unsigned count) override {
    release();
    if (!context)
      start();
    unread = 0;
    solver = z3.mk_simple_solver(context);
    z3.solver_inc_ref(context, solver);
    Z3_params params = z3.mk_params(context);
    z3.params_inc_ref(context, params);
    auto key = [&](const char *name) { return z3.mk_string_symbol(context, name); };
    // Dense difference logic is several times faster here than what Z3 would choose.
    z3.params_set_uint(context, params, key("arith.solver"), 3);
    z3.params_set_bool(context, params, key("auto_config"), false);
    z3.params_set_uint(context, params, key("relevancy"), 0);
    // Z3 would otherwise take over SIGINT while it solves.
    z3.params_set_bool(context, params, key("ctrl_c"), false);
    z3.solver_set_params(context, solver, params);
    noteFault();
    z3.params_dec_ref(context, params);

    // Z3 does not count its updates of the distances between integers, which grow with their
    // number.
    weight = std::max(count, baseWeight);
    variables = {z3.mk_false(context)};
    integers.clear();
    for (unsigned index = 0; index < count; ++index)
      integers.push_back(makeConstant(z3.mk_int_sort(context)));
  }

  Literal makeBoolean() override { return add(makeConstant(z3.mk_bool_sort(context))); }

  Literal makeAtom(unsigned from, unsigned to, int64_t gap) override {
    Z3_ast operands[] = {integers[to], integers[from]};
    Z3_ast difference = z3.mk_sub(context, 2, operands);
    return add(z3.mk_ge(context, difference, z3.mk_int64(context, gap, z3.mk_int_sort(context))));
  }

  void addClause(ArrayRef<Literal> literals) override {
    countLiterals(literals.size());
    std::vector<Z3_ast> terms = get(literals);
    require(terms.empty() ? variables[0] : z3.mk_or(context, terms.size(), terms.data()));
  }

  void addAtMost(ArrayRef<Term> terms, int64_t limit) override {
    countLiterals(terms.size());
    std::vector<Z3_ast> literals;
    std::vector<int> weights;
    for (const Term &term : terms) {
      literals.push_back(get(term.literal));
      weights.push_back(term.weight);
    }
    if (limit > INT_MAX)
      fault = "a sum of sizes is too large";
    require(z3.mk_pble(context, terms.size(), literals.data(), weights.data(), limit));
  }

  Answer solve(ArrayRef<Literal> assumptions, uint64_t limit) override {
    if (!fault.empty())
      return Answer::Unknown;
    // This parameter belongs to the context. 0 would mean no limit.
    uint64_t ticks = std::clamp<uint64_t>(unread + limit * baseWeight / weight, 1, INT_MAX);
    z3.update_param_value(context, "rlimit", std::to_string(ticks).c_str());
    std::vector<Z3_ast> terms = get(assumptions);
    Z3_lbool answer = z3.solver_check_assumptions(context, solver, terms.size(), terms.data());
    noteFault();
    if (answer == Z3_L_TRUE) {
      Z3_model found = z3.solver_get_model(context, solver);
      if (found) {
        z3.model_inc_ref(context, found);
        if (model)
          z3.model_dec_ref(context, model);
        model = found;
      } else {
        answer = Z3_L_UNDEF;
      }
    }
    countWork();
    return answer == Z3_L_TRUE ? Answer::Yes : answer == Z3_L_FALSE ? Answer::No : Answer::Unknown;
  }

  bool getValue(Literal literal) override {
    if (literal == never || literal == always)
      return literal == always;
    return z3.get_bool_value(context, evaluate(get(literal))) == Z3_L_TRUE;
  }

  int64_t getInteger(unsigned index) override {
    int64_t value = 0;
    z3.get_numeral_int64(context, evaluate(integers[index]), &value);
    noteFault();
    return value;
  }

  uint64_t getWork() const override { return work; }

  llvm::Error getFault() const override {
    return fault.empty() ? llvm::Error::success() : fail("Z3 failed: {0}", fault);
  }

private:
  void start() {
    // The first context sets up Z3's globals.
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    Z3_config config = z3.mk_config();
    context = z3.mk_context(config);
    z3.del_config(config);
    z3.set_error_handler(context, nullptr);
    work += startWork;
  }

  /// Z3 counts much for reading a literal, and takes little time over it, more with more integers.
  void countLiterals(size_t count) {
    work += count * (1 + integers.size() / 3);
    unread += count * literalTicks;
  }

  Z3_ast makeConstant(Z3_sort sort) {
    return z3.mk_const(context, z3.mk_int_symbol(context, symbols++), sort);
  }

  Literal add(Z3_ast term) {
    variables.push_back(term);
    return {unsigned(variables.size() - 1) * 2};
  }

  Z3_ast get(Literal literal) {
    Z3_ast variable = variables[literal.code / 2];
    return literal.code % 2 ? z3.mk_not(context, variable) : variable;
  }

  std::vector<Z3_ast> get(ArrayRef<Literal> literals) {
    std::vector<Z3_ast> terms;
    for (Literal literal : literals)
      terms.push_back(get(literal));
    return terms;
  }

  void require(Z3_ast term) {
    noteFault();
    if (fault.empty())
      z3.solver_assert(context, solver, term);
    noteFault();
  }

  Z3_ast evaluate(Z3_ast term) {
    Z3_ast value = term;
    z3.model_eval(context, model, term, true, &value);
    noteFault();
    return value;
  }

  void countWork() {
    Z3_stats stats = z3.solver_get_statistics(context, solver);
    noteFault();
    if (!stats)
      return;
    z3.stats_inc_ref(context, stats);
    for (unsigned index = 0, size = z3.stats_size(context, stats); index < size; ++index) {
      if (llvm::StringRef(z3.stats_get_key(context, stats, index)) != "rlimit count" ||
          !z3.stats_is_uint(context, stats, index))
        continue;
      unsigned now = z3.stats_get_uint_value(context, stats, index);
      uint64_t ticks = now - std::exchange(counted, now);
      work += (ticks - std::min(ticks, unread)) * weight / baseWeight;
      unread = 0;
    }
    z3.stats_dec_ref(context, stats);
  }

  void noteFault() {
    if (Z3_error_code code = z3.get_error_code(context); code != Z3_OK && fault.empty())
      fault = z3.get_error_msg(context, code);
  }

  void release() {
    if (model)
      z3.model_dec_ref(context, std::exchange(model, nullptr));
    if (solver)
      z3.solver_dec_ref(context, std::exchange(solver, nullptr));
  }

  static constexpr unsigned baseWeight = 24;
  static constexpr uint64_t startWork = 20'000, literalTicks = 30;

  const Api &z3;
  Z3_context context = nullptr;
  Z3_solver solver = nullptr;
  Z3_model model = nullptr;
  std::vector<Z3_ast> variables, integers;
  int symbols = 0;
  unsigned counted = 0, weight = baseWeight;
  uint64_t work = 0;
  /// The ticks that Z3 will count for the literals that it has not read yet.
  uint64_t unread = 0;
  std::string fault;
};

} // namespace

llvm::Expected<std::unique_ptr<Engine>> raddle::scheduling::createZ3Engine() {
  static const Api api = load();
  if (!api.error.empty())
    return fail("cannot load Z3, which the scheduler needs: {0}", api.error);
  return std::make_unique<Z3Engine>(api);
}
