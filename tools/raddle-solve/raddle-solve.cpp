// Solves a scheduling problem in text form, or checks a schedule of it.

#include "raddle/Scheduling/Checker.h"
#include "raddle/Scheduling/Solver.h"
#include "raddle/Scheduling/Text.h"
#include "raddle/Support/Text.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"

using namespace llvm;
using namespace raddle::scheduling;

static cl::OptionCategory category("raddle-solve options");
static cl::opt<std::string> problemPath(cl::Positional, cl::desc("<problem>"), cl::init("-"),
                                        cl::cat(category));
static cl::opt<std::string> schedulePath("check", cl::desc("Check this schedule, and do not solve"),
                                         cl::value_desc("file"), cl::cat(category));
static cl::opt<unsigned> scheduleCount("count", cl::desc("List up to this many distinct optima"),
                                       cl::init(1), cl::cat(category));
static cl::opt<uint64_t> seed("seed", cl::desc("Give random valid schedules, not the best"),
                              cl::cat(category));
static cl::opt<uint64_t> workLimit("work-limit", cl::desc("Stop after this much work"),
                                   cl::cat(category));

/// Makes errors end the program, under the name of the file that they are about.
static ExitOnError blame(StringRef path) { return ExitOnError((path + ": error: ").str()); }

static std::unique_ptr<MemoryBuffer> readFile(StringRef path) {
  return blame(path)(raddle::readText(path));
}

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv, "Raddle's loop scheduler\n");

  Problem problem = blame(problemPath)(parseProblem(readFile(problemPath)->getBuffer()));
  if (schedulePath.getNumOccurrences()) {
    ExitOnError require = blame(schedulePath);
    require(check(problem, require(parseSchedule(problem, readFile(schedulePath)->getBuffer()))));
    outs() << "valid\n";
    return 0;
  }

  SolverOptions options{workLimit, scheduleCount, std::nullopt};
  if (seed.getNumOccurrences())
    options.seed = seed;
  Solution solution = blame(problemPath)(solve(problem, options));
  int64_t gap = solution.schedules[0].ii - solution.proven;
  outs() << formatv("# bound {0} ({1}), proven {2}, ", solution.bound.ii, solution.bound.limit,
                    solution.proven)
         << (gap ? formatv("gap {0}", gap).str() : "optimal") << "\n# work " << solution.work
         << (solution.limited ? ", limited\n" : "\n");
  for (const Schedule &schedule : solution.schedules) {
    outs() << "\n" << printSchedule(problem, schedule);
    for (auto [index, role] : enumerate(problem.roles))
      if (int64_t registers = countRegisters(problem, schedule, index))
        outs() << formatv("# {0} uses {1} of {2} registers\n", role.name, registers,
                          role.registers);
  }
  return 0;
}
