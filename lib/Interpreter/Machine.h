// The state of a running kernel, and the table of handlers that advance it.
//
// A role keeps its own stack of the blocks that it is in, so it can stop at any op and let another
// role run. An op with a region pushes a block and says what to do when that block ends.

#ifndef RADDLE_LIB_INTERPRETER_MACHINE_H
#define RADDLE_LIB_INTERPRETER_MACHINE_H

#include "Numeric/Access.h"

#include "raddle/Interpreter/Interpreter.h"

#include <deque>
#include <functional>
#include <memory>
#include <random>

namespace raddle::interpreter {

/// Far above what any chip holds, and low enough that a tile fits in the host's memory.
constexpr int64_t kMaxTileElements = int64_t{1} << 24;

struct Ring;
struct Rotation;

/// Bytes of on-chip memory.
using Storage = std::vector<char>;

/// A parameter, an on-chip array, or a part of either.
struct ArrayView {
  Memory memory;
  /// Keeps an on-chip array alive.
  std::shared_ptr<Storage> storage = nullptr;
};

/// One consumer's claim on one slot of a ring.
struct Borrow {
  std::weak_ptr<Ring> ring;
  size_t slot;
  unsigned role;
  mlir::Operation *consumedAt = nullptr;
};

/// A `tilegpu.mma` that has started. Its result is known at once; only its operands stay in use.
struct Dot {
  mlir::Operation *op;
  std::shared_ptr<const Tile> result;
  llvm::SmallVector<std::shared_ptr<Borrow>, 2> reading;
};

/// What an SSA value holds.
struct Datum {
  /// Holds nothing for `ub.poison`.
  std::variant<std::monostate, std::shared_ptr<const Tile>, std::shared_ptr<const ArrayView>,
               std::shared_ptr<Storage>, std::shared_ptr<Dot>, std::shared_ptr<Ring>,
               std::shared_ptr<Borrow>, std::shared_ptr<Rotation>>
      content;
  /// The borrow that the value lives by, if it came from a ring.
  std::shared_ptr<Borrow> lender = nullptr;
};

using Data = llvm::SmallVector<Datum, 4>;

/// How an attempt to run one op ended. A blocked op has changed nothing, and is tried again.
enum class Step : uint8_t { Done, Blocked, BadInput, Fault };

class Role;
using Handler = std::function<Step(mlir::Operation *, Role &)>;

class Handlers {
public:
  /// The handlers of all ops that can be interpreted.
  Handlers();

  template <typename Op>
  void add(Step (*handler)(Op, Role &)) {
    add(Op::getOperationName(),
        [handler](mlir::Operation *op, Role &role) { return handler(mlir::cast<Op>(op), role); });
  }
  void add(llvm::StringRef name, Handler handler) { byName[name] = std::move(handler); }
  /// Adds ops that have no effect of their own.
  template <typename... Ops>
  void addIgnored() {
    (add(Ops::getOperationName(), [](mlir::Operation *, Role &) { return Step::Done; }), ...);
  }
  const Handler *find(mlir::Operation *op) const;

private:
  llvm::StringMap<Handler> byName;
};

void addArefHandlers(Handlers &handlers);
void addArithHandlers(Handlers &handlers);
void addArrayHandlers(Handlers &handlers);
void addControlHandlers(Handlers &handlers);
void addTileHandlers(Handlers &handlers);
void addTileGPUHandlers(Handlers &handlers);

/// What all roles of the running block share.
struct Machine {
  explicit Machine(const Options &options) : options(options), random(options.seed) {}

  Options options;
  Handlers handlers;
  std::mt19937_64 random;
  /// Roles have their own regions, so no two of them define the same value.
  llvm::DenseMap<mlir::Value, Datum> values;

  /// The number of clusters launched, known once a `tilegpu.grid_stride` has run.
  std::optional<int64_t> clusters;
  int64_t cluster = 0;
  int64_t clusterRank = 0;
};

/// One flow of control: a region of `aref.parallel`, or the code outside it.
class Role {
public:
  /// Runs at the end of a block, with what its terminator yields.
  using Continuation = std::function<void(Data)>;

  Role(Machine &machine, mlir::Block &body, unsigned index = 0);

  bool isFinished() const { return frames.empty(); }
  /// The op that a blocked role waits at.
  mlir::Operation *getNextOp() const { return &*frames.back().next; }
  /// Runs one op, or ends one block.
  Step step();
  /// Makes `block` the next thing to run.
  void enter(mlir::Block &block, Continuation atEnd);

  Datum get(mlir::Value value) const { return machine.values.lookup(value); }
  Data get(mlir::ValueRange values) const;
  /// The state of type `T` that `value` refers to.
  template <typename T>
  std::shared_ptr<T> getShared(mlir::Value value) const {
    return std::get<std::shared_ptr<T>>(get(value).content);
  }
  const Tile &getTile(mlir::Value value) const { return *getShared<const Tile>(value); }
  llvm::SmallVector<const Tile *> getTiles(mlir::ValueRange values) const;
  const Memory &getArray(mlir::Value value) const;
  /// A scalar integer, read as signed.
  int64_t getInteger(mlir::Value value) const;

  void set(mlir::Value value, Datum datum) { machine.values[value] = std::move(datum); }
  void set(mlir::ValueRange values, const Data &data);
  void setTile(mlir::Value value, Tile tile);
  void setArray(mlir::Value value, ArrayView array);
  void setInteger(mlir::Value value, int64_t integer);

  Machine &machine;
  unsigned index;
  /// The dots that have not been waited for, oldest first.
  std::deque<std::shared_ptr<Dot>> running;

private:
  struct Frame {
    mlir::Block *block;
    mlir::Block::iterator next;
    Continuation atEnd;
  };

  Step checkUses(mlir::Operation *op) const;

  std::vector<Frame> frames;
};

/// The element of a tile or array type, or the scalar type itself, if it is one that tiles hold.
std::optional<Element> getElement(mlir::Type type);
/// The tile of a numeric type with every element `fill`.
Tile getFilled(mlir::Type type, Bits fill);
/// The op's name in the table of elementwise functions.
std::string getFunctionName(mlir::Operation *op);
/// The bits of an integer or float attribute.
Bits getBits(mlir::Attribute number);

/// The steps that an error ends in.
inline Step badInput(const mlir::InFlightDiagnostic &) { return Step::BadInput; }
inline Step fault(const mlir::InFlightDiagnostic &) { return Step::Fault; }

} // namespace raddle::interpreter

#endif // RADDLE_LIB_INTERPRETER_MACHINE_H
