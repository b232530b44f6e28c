// The combinations of modifiers that PTX has, for the opcodes whose decoders take more.

#include "PTX/Decoder.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace raddle::emulator {

// A rule names opcodes and then groups of modifiers: one of `a|b` must be there, and one of
// `?a|b` may be. Types must come in the order of their groups.
#define INTEGER " u8|u16|u32|u64|s8|s16|s32|s64"
#define WORD " u16|u32|u64|s16|s32|s64"
#define ROUND "rn|rz|rm|rp"
#define WHOLE "rni|rzi|rmi|rpi"
#define SCOPE "cta|cluster|gpu|sys"
#define SHARED "shared|shared::cta"
#define DATA " ?v2|v4 b8|b16|b32|b64|f32|f64|u8|u16|u32|u64|s8|s16|s32|s64"
#define EVICT "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"
#define PREFETCH " ?L2::64B|L2::128B|L2::256B"
#define OTHER SHARED "|shared::cluster"
#define ATOMIC(SPACES, REST)                                                                       \
  "atom ?relaxed|acquire|release|acq_rel ?" SCOPE " ?" SPACES REST,                                \
      "red ?relaxed|release ?" SCOPE " ?" SPACES REST
#define ANY_ATOMIC(REST) ATOMIC("global ?L2::cache_hint", REST), ATOMIC(OTHER, REST)
#define ORDERED " eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan ?and|or|xor"
#define COMPARISONS(HEAD)                                                                          \
  HEAD " eq|ne ?and|or|xor b16|b32|b64", HEAD " eq|ne|lt|le|gt|ge ?and|or|xor" WORD,               \
      HEAD " lo|ls|hi|hs ?and|or|xor u16|u32|u64", HEAD ORDERED " f64", HEAD ORDERED " f32"

static constexpr const char *rules[] = {
    "mov pred|b16|b32|b64|f32|f64|u16|u32|u64|s16|s32|s64",
    "selp b16|b32|b64|f32|f64|u16|u32|u64|s16|s32|s64",
    "add|sub" WORD,
    "add u16x2|s16x2",
    "add|sub sat s32",
    "add|sub cc u32|s32|u64|s64",
    "addc|subc ?cc u32|s32|u64|s64",
    "addc|subc u16|s16",
    "madc lo|hi u16|s16",
    "mul|mad lo|hi|wide" WORD,
    "mad lo|hi cc u32|s32|u64|s64",
    "madc lo|hi ?cc u32|s32|u64|s64",
    "add|sub|mul ?" ROUND " ?ftz ?sat f32",
    "add|sub|mul ?" ROUND " f64",
    "add|sub|mul ?" ROUND " ?ftz f32x2",
    "fma " ROUND " ?ftz f32x2",
    "add|sub|mul ?rn ?ftz ?sat f16|f16x2",
    "add|sub|mul ?rn bf16|bf16x2",
    "fma|mad " ROUND " ?ftz ?sat f32",
    "fma|mad|div|rcp|sqrt " ROUND " f64",
    "fma rn ?ftz ?sat|relu f16|f16x2",
    "fma " ROUND " ?relu bf16|bf16x2",
    "div" WORD,
    "div " ROUND "|approx|full ?ftz f32",
    "rcp|sqrt " ROUND "|approx ?ftz f32",
    "rcp approx ftz f64",
    "rcp " ROUND " ftz f64",
    "rsqrt approx ?ftz f32|f64",
    "ex2|lg2|sin|cos approx ?ftz f32",
    "ex2 approx f16|f16x2",
    "ex2 approx ftz bf16|bf16x2",
    "tanh approx f32|f16|f16x2|bf16|bf16x2",
    "abs|neg s16|s32|s64|f64|bf16|bf16x2",
    "abs|neg ?ftz f32|f16|f16x2",
    "min|max u16|u32|u64|s16|s64|u16x2|f64",
    "min|max ?relu s32|s16x2",
    "min|max ?ftz ?NaN f32|f16|f16x2",
    "min|max ?ftz ?NaN abs f32",
    "min|max ?NaN bf16|bf16x2",
    COMPARISONS("setp"),
    "setp" ORDERED " ?ftz f16|f16x2|f32",
    "set u32|s32|f32|f16" ORDERED " ftz f32",
    "setp" ORDERED " bf16|bf16x2",
    COMPARISONS("set u32|s32|f32|f16|bf16"),
    "set u16|s16|u32|s32|f16" ORDERED " ?ftz f16",
    "set u32|s32|f16x2" ORDERED " ?ftz f16x2",
    "set u16|s16|u32|s32|bf16" ORDERED " bf16",
    "set bf16" ORDERED " f16",
    "set u32|s32|bf16x2" ORDERED " bf16x2",
    "redux sync add|min|max u32|s32",
    "redux sync and|or|xor b32",
    "mma sync aligned row col m16n8k8|m16n8k16 f16 f16 f16 f16",
    "mma sync aligned row col m16n8k8|m16n8k16 f32 f16 f16 f32",
    "mma sync aligned row col m16n8k8|m16n8k16 f32 bf16 bf16 f32",
    "mma sync aligned row col m16n8k4|m16n8k8 f32 tf32 tf32 f32",
    "mma sync aligned row col m8n8k16|m16n8k16|m16n8k32 ?satfinite s32 s8|u8 s8|u8 s32",

    "cvt" INTEGER INTEGER,
    // Saturation is refused where the result's range holds the source's.
    "cvt sat u8|u16|u32|u64 s8|s16|s32|s64",
    "cvt sat u8|s8 u16|u32|u64|s16|s32|s64",
    "cvt sat u16|s16 u32|u64|s32|s64",
    "cvt sat u32|s32 u64|s64",
    "cvt sat s8 u8",
    "cvt sat s16 u16",
    "cvt sat s32 u32",
    "cvt sat s64 u64",
    "cvt " WHOLE " ?ftz ?sat" INTEGER " f32",
    "cvt " WHOLE " ?sat" INTEGER " f16|f64",
    "cvt " WHOLE INTEGER " bf16",
    "cvt " ROUND " ?ftz ?sat f32" INTEGER,
    "cvt " ROUND " ?sat f16|f64" INTEGER,
    "cvt " ROUND " bf16" INTEGER,
    "cvt ?" WHOLE " ?sat f16 f16",
    "cvt ?" WHOLE " bf16 bf16",
    "cvt ?" WHOLE " ?ftz ?sat f32 f32",
    "cvt ?" WHOLE " ?sat f64 f64",
    "cvt ?ftz ?sat f32 f16",
    "cvt ?" ROUND " ?ftz f32 bf16",
    "cvt ?ftz ?sat f64 f32",
    "cvt ?sat f64 f16",
    "cvt ?" ROUND " f64 bf16",
    "cvt ?" ROUND " f16 bf16",
    "cvt ?" ROUND " bf16 f16",
    "cvt " ROUND " ?ftz ?sat f32 f64",
    "cvt " ROUND " ?ftz ?sat f16 f32",
    "cvt " ROUND " ?ftz bf16 f32",
    "cvt " ROUND " ?sat f16 f64",
    "cvt " ROUND " bf16 f64",
    "cvt rn|rz ?relu ?satfinite f16|bf16|f16x2|bf16x2 f32",
    "cvt rn|rz ?relu ?satfinite tf32 f32",
    "cvt rna ?satfinite tf32 f32",
    "cvt rn satfinite ?relu e4m3x2|e5m2x2 f32|f16x2",
    "cvt rn ?relu f16x2 e4m3x2|e5m2x2|e2m1x2",
    "cvt rn satfinite ?relu e2m1x2 f32",
    "cvt rz|rp ?satfinite ue8m0x2 f32|bf16x2",
    "cvt rn bf16x2 ue8m0x2",

    "ld ?weak ?global ?ca|cg|cs|lu|cv|" EVICT " ?L2::cache_hint" PREFETCH DATA,
    "ld global nc ?ca|cg|cs|" EVICT " ?L2::cache_hint" PREFETCH DATA,
    "ld ?weak const|local|param|param::entry|param::func|" OTHER " ?ca|cg|cs|lu|cv" DATA,
    "ld volatile ?global" PREFETCH DATA,
    "ld|st volatile " OTHER DATA,
    "ld relaxed|acquire " SCOPE " ?global ?" EVICT " ?L2::cache_hint" PREFETCH DATA,
    "ld relaxed|acquire " SCOPE " " OTHER DATA,
    "ld|st mmio relaxed sys ?global" DATA,
    "ldu ?global" DATA,
    "st ?weak ?global ?wb|cg|cs|wt|" EVICT " ?L2::cache_hint" DATA,
    "st ?weak local|param|param::func|" OTHER " ?wb|cg|cs|wt" DATA,
    "st volatile ?global" DATA,
    "st relaxed|release " SCOPE " ?global ?" EVICT " ?L2::cache_hint" DATA,
    "st relaxed|release " SCOPE " " OTHER DATA,
    ANY_ATOMIC(" and|or|xor b32|b64"),
    ANY_ATOMIC(" add u32|s32|u64|f32|f64"),
    ANY_ATOMIC(" inc|dec u32"),
    ANY_ATOMIC(" min|max u32|s32|u64|s64"),
    ANY_ATOMIC(" add noftz f16|f16x2|bf16|bf16x2"),
    ATOMIC("global ?L2::cache_hint", " add v2|v4 f32"),
    ATOMIC("global ?L2::cache_hint", " add|min|max noftz v2|v4|v8 f16|f16x2|bf16|bf16x2"),
    "atom ?relaxed|acquire|release|acq_rel ?" SCOPE " ?global ?L2::cache_hint exch b32|b64",
    "atom ?relaxed|acquire|release|acq_rel ?" SCOPE " " OTHER " exch b32|b64",
    "atom ?relaxed|acquire|release|acq_rel ?" SCOPE " ?global|" OTHER " cas b16|b32|b64",

    "mbarrier init|inval ?" SHARED " b64",
    "mbarrier expect_tx|complete_tx ?relaxed ?cta|cluster ?" OTHER " b64",
    "mbarrier arrive|arrive_drop ?expect_tx ?release|relaxed ?cta|cluster ?" OTHER " b64",
    "mbarrier arrive|arrive_drop noComplete ?release|relaxed ?cta ?" SHARED " b64",
    "mbarrier test_wait|try_wait ?parity ?acquire|relaxed ?cta|cluster ?" SHARED " b64",
    "bar warp sync",
    "bar ?cta sync|arrive",
    "bar ?cta red popc u32",
    "bar ?cta red and|or pred",
    "barrier ?cta sync|arrive ?aligned",
    "barrier ?cta red popc ?aligned u32",
    "barrier ?cta red and|or ?aligned pred",
    "barrier cluster arrive ?release|relaxed ?aligned",
    "barrier cluster wait ?acquire ?aligned",
    "membar cta|gl|sys",
    "membar|fence proxy alias",
    "fence ?sc|acq_rel|acquire|release " SCOPE,
    "fence mbarrier_init release cluster",
    "fence ?proxy ?async::generic acquire sync_restrict::shared::cluster cluster",
    "fence ?proxy ?async::generic release sync_restrict::shared::cta cluster",
    "fence proxy async ?global|shared::cta|shared::cluster",
    "fence proxy tensormap::generic release|acquire " SCOPE,
};

namespace {
struct Group {
  bool isOptional, holdsTypes;
  llvm::SmallVector<StringRef, 4> choices;
};
using Rule = std::vector<Group>;

/// How far an opcode is from a rule. The complaint is about the first difference.
struct Mismatch {
  unsigned distance = 0;
  std::string complaint;
};
} // namespace

static llvm::StringMap<std::vector<Rule>> parseRules() {
  llvm::StringMap<std::vector<Rule>> parsed;
  for (StringRef text : rules) {
    auto [families, groups] = text.split(' ');
    Rule rule;
    for (StringRef words : llvm::split(groups, ' ')) {
      Group &group = rule.emplace_back(Group{words.consume_front("?"), false, {}});
      words.split(group.choices, '|');
      group.holdsTypes = Type::parse(group.choices.front()).has_value();
    }
    for (StringRef family : llvm::split(families, '|'))
      parsed[family].push_back(rule);
  }
  return parsed;
}

static Mismatch compare(const Rule &rule, llvm::SmallVector<StringRef, 4> types,
                        llvm::SmallVector<StringRef, 8> others, bool explains) {
  constexpr unsigned far = 100;
  Mismatch mismatch;
  for (const Group &group : rule) {
    auto isChoice = [&](StringRef word) { return llvm::is_contained(group.choices, word); };
    if (group.holdsTypes) {
      if (types.empty() || !isChoice(types.front()))
        return {far, explains ? "does not take these types" : ""};
      types.erase(types.begin());
    } else if (auto *found = llvm::find_if(others, isChoice); found != others.end()) {
      others.erase(found);
    } else if (!group.isOptional && mismatch.distance++ == 0 && explains) {
      mismatch.complaint = "needs ." + llvm::join(group.choices, " or .");
    }
  }
  if (explains && mismatch.complaint.empty() && !others.empty())
    mismatch.complaint = ("cannot have '." + others.front() + "' in this form").str();
  mismatch.distance += others.size();
  return mismatch;
}

std::string findSyntaxError(StringRef opcode) {
  static const llvm::StringMap<std::vector<Rule>> parsed = parseRules();
  auto [family, modifiers] = opcode.split('.');
  auto found = parsed.find(family);
  if (found == parsed.end())
    return "";
  llvm::SmallVector<StringRef, 4> types;
  llvm::SmallVector<StringRef, 8> others;
  for (StringRef modifier : llvm::split(modifiers, '.')) {
    if (Type::parse(modifier))
      types.push_back(modifier);
    else if (!modifier.empty())
      others.push_back(modifier);
  }
  const Rule *nearest = &found->second.front();
  unsigned shortest = ~0U;
  for (const Rule &rule : found->second) {
    unsigned distance = compare(rule, types, others, /*explains=*/false).distance;
    if (distance == 0)
      return "";
    if (distance < shortest)
      std::tie(nearest, shortest) = std::pair(&rule, distance);
  }
  return compare(*nearest, types, others, /*explains=*/true).complaint;
}

} // namespace raddle::emulator
