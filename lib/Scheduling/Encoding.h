// A problem at one initiation interval, as constraints for an engine.

#ifndef RADDLE_LIB_SCHEDULING_ENCODING_H
#define RADDLE_LIB_SCHEDULING_ENCODING_H

#include "Engine.h"
#include "Teams.h"
#include "Timing.h"

#include <map>

namespace raddle::scheduling {

/// An integer, as the literals that say it is at least each value.
struct Ladder {
  Literal atLeast(int64_t value) const {
    return value <= low ? always : value > high() ? never : rungs[value - low - 1];
  }
  int64_t high() const { return low + rungs.size(); }

  int64_t low = 0;
  std::vector<Literal> rungs;
};

/// Every order is a choice of laps. The laps from run `a` to run `b` are the whole periods between
/// their starts, `floor((start(b) - start(a)) / ii)`. Two steps of a role have the same laps in all
/// groups, and a step's stage is its laps from the head of its role's body.
class Encoding {
public:
  /// Resets the engine.
  Encoding(const Problem &problem, int64_t ii, Engine &engine);

  /// No if the constraints that involve no choice already conflict, and unknown if there are too
  /// many choices to write down. Nothing else may be called then.
  Answer isComplete() const { return complete; }

  /// The engine's last solution.
  Schedule read() const;

  Literal inRole(unsigned step, unsigned role) const { return roles[step][role]; }
  const Ladder &getDepth(unsigned value) const { return depths[value]; }

  /// These make a literal that implies what they name.
  Literal wantSlack(const Dependence &dependence, int64_t cycles);
  Literal wantUnused(unsigned role);
  Literal wantStageBelow(unsigned step, int64_t stage);
  Literal wantRegisters(unsigned role, int64_t limit);
  /// `other` starts after `first`, or else after the head of the body, and before `step`.
  Literal wantBetween(std::optional<unsigned> first, unsigned other, unsigned step);
  Literal wantAll(llvm::ArrayRef<Literal> literals);

  /// The roles, and the orders among the steps that leave a unit working behind them.
  llvm::ArrayRef<Literal> getMajorChoices() const { return majorChoices; }
  /// The stages, and the other orders of roles with stages and of units.
  llvm::ArrayRef<Literal> getMinorChoices() const { return minorChoices; }

  void addClause(llvm::ArrayRef<Literal> literals);

private:
  using Pairs = llvm::ArrayRef<std::pair<unsigned, unsigned>>;

  unsigned getHead(unsigned role, unsigned group) const { return heads[role] + group; }
  int64_t &getLeast(unsigned from, unsigned to) { return least[from * nodes + to]; }
  bool hasStages(unsigned step) const;
  std::optional<int64_t> getMaxStages(unsigned step) const;
  void noteChoices(unsigned a, unsigned b, const Ladder &ladder);
  Ladder getLaps(unsigned from, unsigned to) const;
  Literal makeAtom(const Edge &edge);
  Literal shareRole(unsigned a, unsigned b);
  void require(Literal condition, unsigned from, unsigned to, bool joint, int64_t cycles,
               int64_t periods);
  void addAtMost(Literal condition, llvm::ArrayRef<Term> terms, int64_t limit);
  Ladder separate(Literal condition, Pairs pairs, int64_t firstCycles, int64_t secondCycles,
                  int64_t low = INT64_MIN, int64_t high = INT64_MAX);

  int64_t getHorizon() const;
  int64_t getMaxDepth(const Value &value) const;
  std::vector<Edge> getCertainEdges();
  bool close(llvm::ArrayRef<Edge> edges);
  void encodeRoles();
  void encodeStages();
  void encodeOrders();
  void encodeUnits();
  void encodeDependences();
  void encodeRegisters();
  void encodeMemories();

  const Problem &problem;
  int64_t ii;
  Engine &engine;
  Runs runs;
  Teams teams;
  std::vector<unsigned> heads;
  unsigned nodes;
  Answer complete = Answer::No;
  /// How many more atoms the choices may take.
  int64_t room = 30000;
  /// The least that each node can be after each other.
  std::vector<int64_t> least;
  std::map<std::tuple<unsigned, unsigned, int64_t>, Literal> atoms;
  /// By step and role.
  std::vector<std::vector<Literal>> roles;
  std::vector<std::vector<Ladder>> stages;
  /// By two teams, the lower first.
  std::map<std::pair<unsigned, unsigned>, Literal> shared;
  /// By two steps, the lower first.
  std::map<std::pair<unsigned, unsigned>, Ladder> laps;
  std::vector<Ladder> depths;
  /// For each role, the registers in use at each step that may take some.
  std::vector<std::vector<std::vector<Term>>> pressures;
  std::vector<Literal> majorChoices, minorChoices;
};

} // namespace raddle::scheduling

#endif // RADDLE_LIB_SCHEDULING_ENCODING_H
