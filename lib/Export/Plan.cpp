// Reads a plan from JSON.

#include "Plan.h"

#include "raddle/Bundle/Arithmetic.h"
#include "raddle/Support/Text.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace raddle;
using bundle::Expr;

namespace {

/// The expressions of a plan, in which a term may be an operand of many.
class Terms {
public:
  struct Id {
    size_t index = 0;
  };

  Id add(Expr::Node node, Id a, Id b) {
    terms.push_back({node, a.index, b.index});
    return {terms.size() - 1};
  }

  /// Spells out each operator once, however often it is used.
  Expr toExpr(Id root) const {
    std::vector<Expr::Node> nodes;
    DenseMap<size_t, int64_t> places;
    // Each with whether its operands have been written.
    SmallVector<std::pair<size_t, bool>> pending{{root.index, false}};
    while (!pending.empty()) {
      auto [index, hasOperands] = pending.pop_back_val();
      const Term &term = terms[index];
      if (!term.node.isBinary() || hasOperands) {
        places[index] = std::ssize(nodes);
        nodes.push_back(term.node);
      } else if (auto place = places.find(index); place != places.end()) {
        nodes.push_back({Expr::Op::Repeat, std::ssize(nodes) - place->second});
      } else {
        pending.append({{index, true}, {term.b, false}, {term.a, false}});
      }
    }
    return *Expr::fromNodes(std::move(nodes));
  }

private:
  struct Term {
    Expr::Node node;
    size_t a, b;
  };
  std::vector<Term> terms;
};

/// Each method gives false after reporting what is wrong, and where.
struct Reader {
  Terms terms;
  /// The "values" of the target that is being read.
  std::vector<Terms::Id> shared;

  static bool fail(json::Path path, StringLiteral message) {
    path.report(message);
    return false;
  }

  /// A key of an object, and the place for its value.
  template <typename T>
  struct Field {
    StringLiteral key;
    T &place;
    bool isRequired;
  };
  template <typename T>
  static Field<T> need(StringLiteral key, T &place) {
    return {key, place, true};
  }
  template <typename T>
  static Field<T> allow(StringLiteral key, T &place) {
    return {key, place, false};
  }

  template <typename... Types>
  bool readObject(const json::Value &value, json::Path path, Field<Types>... fields) {
    const json::Object *object = value.getAsObject();
    if (!object)
      return fail(path, "expected an object");
    for (const json::Object::value_type *entry : json::sortedElements(*object))
      if (((StringRef(entry->first) != fields.key) && ...))
        return fail(path.field(entry->first), "unknown key");
    auto readField = [&](auto field) {
      const json::Value *found = object->get(field.key);
      return found ? read(*found, field.place, path.field(field.key))
                   : !field.isRequired || fail(path.field(field.key), "missing key");
    };
    return (readField(fields) && ...);
  }

  template <typename T>
  bool read(const json::Value &value, std::vector<T> &items, json::Path path) {
    const json::Array *array = value.getAsArray();
    if (!array)
      return fail(path, "expected a list");
    for (unsigned i = 0; i < array->size(); ++i) {
      T item;
      if (!read((*array)[i], item, path.index(i)))
        return false;
      items.push_back(std::move(item));
    }
    return true;
  }

  template <typename T>
  bool read(const json::Value &value, std::optional<T> &item, json::Path path) {
    return read(value, item.emplace(), path);
  }

  static bool read(const json::Value &value, bool &flag, json::Path path) {
    return json::fromJSON(value, flag, path);
  }

  static bool read(const json::Value &value, std::string &text, json::Path path) {
    return json::fromJSON(value, text, path);
  }

  static bool read(const json::Value &value, uint32_t &index, json::Path path) {
    std::optional<int64_t> number = value.getAsInteger();
    index = number.value_or(0);
    return (number >= 0 && number <= INT32_MAX) || fail(path, "expected an index");
  }

  /// JSON has no number for an infinity or a NaN.
  static bool read(const json::Value &value, double &number, json::Path path) {
    std::optional<StringRef> text = value.getAsString();
    return text ? to_float(*text, number) || fail(path, "expected a number")
                : json::fromJSON(value, number, path);
  }

  bool read(const json::Value &value, Terms::Id &term, json::Path path) {
    if (std::optional<int64_t> constant = value.getAsInteger()) {
      term = terms.add({Expr::Op::Constant, *constant}, {}, {});
      return true;
    }
    const json::Array *list = value.getAsArray();
    if (!list || list->empty())
      return fail(path, "expected an int64, or a list that starts with an operator");
    auto readOperands = [&](auto &...places) {
      unsigned i = 0;
      [[maybe_unused]] auto readNext = [&](auto &place) {
        ++i;
        return read((*list)[i], place, path.index(i));
      };
      return list->size() == sizeof...(places) + 1 ? (readNext(places) && ...)
                                                   : fail(path, "wrong number of operands");
    };
    StringRef name = list->front().getAsString().value_or("");
    if (uint32_t index = 0; name == "value") {
      if (!readOperands(index))
        return false;
      if (index >= shared.size())
        return fail(path.index(1), "expected the index of an earlier value");
      term = shared[index];
      return true;
    }
    std::optional<Expr::Op> op = bundle::parseOp(name);
    if (!op)
      return fail(path.index(0), "unknown operator");
    using enum Expr::Op;
    Expr::Node node{*op};
    Terms::Id a, b;
    bool isSound = node.isBinary()                 ? readOperands(a, b)
                   : op == Processors              ? readOperands()
                   : op == Scalar || op == Address ? readOperands(node.parameter)
                                                   : readOperands(node.parameter, node.axis);
    term = terms.add(node, a, b);
    return isSound;
  }

  bool read(const json::Value &value, Expr &expr, json::Path path) {
    Terms::Id root;
    if (!read(value, root, path))
      return false;
    expr = terms.toExpr(root);
    return true;
  }

  bool read(const json::Value &value, bundle::Parameter &parameter, json::Path path) {
    std::string type;
    std::optional<uint32_t> rank;
    if (!readObject(value, path, allow("name", parameter.name), need("type", type),
                    allow("rank", rank), allow("output", parameter.output)))
      return false;
    std::optional<bundle::ElementType> element = bundle::parseElementType(type);
    if (!element)
      return fail(path.field("type"), "unknown type");
    if (rank > 64U || (parameter.output && !rank))
      return fail(path.field("rank"), "expected a rank from 0 to 64");
    parameter.type = *element;
    parameter.kind = rank ? bundle::Parameter::Kind::Array : bundle::Parameter::Kind::Scalar;
    parameter.extents.assign(rank.value_or(0), bundle::dynamicExtent);
    parameter.written = parameter.output;
    return true;
  }

  bool read(const json::Value &value, bundle::Condition &condition, json::Path path) {
    return readObject(value, path, need("holds", condition.holds), need("text", condition.text));
  }

  bool read(const json::Value &value, plan::Output &output, json::Path path) {
    return readObject(value, path, need("extents", output.extents), allow("zeroed", output.zeroed));
  }

  bool read(const json::Value &value, plan::Buffer &buffer, json::Path path) {
    return readObject(value, path, need("bytes", buffer.bytes), allow("zeroed", buffer.zeroed));
  }

  bool read(const json::Value &value, plan::Argument &argument, json::Path path) {
    const json::Object *object = value.getAsObject();
    auto has = [&](StringRef key) { return object && object->get(key); };
    if (has("integer"))
      return readObject(value, path, need("integer", argument.integer));
    if (has("float"))
      return readObject(value, path, need("float", argument.constant));
    auto source =
        has("buffer") ? need("buffer", argument.buffer) : need("parameter", argument.parameter);
    if (!has("buffer") && !has("offset") && !has("extents") && !has("strides"))
      return readObject(value, path, source);
    return readObject(value, path, source, allow("offset", argument.offset),
                      need("extents", argument.extents), need("strides", argument.strides));
  }

  bool read(const json::Value &value, plan::Launch &launch, json::Path path) {
    return readObject(value, path, need("kernel", launch.kernel),
                      need("arguments", launch.arguments));
  }

  bool read(const json::Value &value, plan::Target &target, json::Path path) {
    shared.clear();
    return readObject(value, path, need("name", target.name), allow("values", shared),
                      allow("conditions", target.conditions), allow("outputs", target.outputs),
                      allow("buffers", target.buffers), allow("launches", target.launches));
  }

  bool read(const json::Value &value, plan::Plan &plan, json::Path path) {
    return readObject(value, path, need("name", plan.name), need("parameters", plan.parameters),
                      need("targets", plan.targets));
  }
};

} // namespace

bundle::Result<plan::Plan> plan::parse(std::string_view text) {
  Expected<json::Value> value = parseJSON(text);
  if (!value)
    return bundle::makeError("the plan is not valid JSON: ", toString(value.takeError()));
  Plan plan;
  json::Path::Root root("plan");
  if (!Reader().read(*value, plan, root))
    return bundle::makeError(toString(root.getError()));
  return plan;
}
