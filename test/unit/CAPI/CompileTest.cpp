// Tests raddleCompile: its artifacts, diagnostics and options.

#include "Harness.h"

#include <csignal>
#include <regex>

namespace raddle {
namespace {

std::string listArtifacts(const Made &made) {
  std::string names;
  for (size_t i = 0; const char *name = raddleResultGetArtifactName(made.result.get(), i); ++i)
    names += std::string(i ? " " : "") + name;
  return names;
}

TEST(Compile, GivesEachLevelAsFarAsTheStage) {
  Made made = compile(scaleSource, R"({"mapping": {"groups": 2}})");
  ASSERT_TRUE(ends(made.status));
  for (auto [name, words] : {std::pair("tile", "tile.grid"),
                             {"aref", "aref.parallel"},
                             {"llvm", "ptx_kernel"},
                             {"ptx", ".entry"},
                             {"binary", "ELF"},
                             {"report", "\"threads\": 256"},
                             {"explanation", "scale"},
                             {"mapping", "\"groups\":2"},
                             {"bundle", "RDL"}})
    EXPECT_NE(made[name].find(words), std::string::npos) << name;
  EXPECT_EQ(listArtifacts(compile(scaleSource, R"({"stage": "asm", "validate": true})")),
            "tile aref llvm ptx mapping");
}

TEST(Compile, MakesAPageOfTheSourcesThatItIsGiven) {
  EXPECT_NE(compile(scaleSource, R"({"html": true})")["html"].find("tile.grid"), std::string::npos);
  std::string source = std::string(scaleSource) + R"( loc("k.py":2:1))";
  std::string page = compile(source, R"({"html": true, "sources": {"k.py": "\na < b"}})")["html"];
  EXPECT_NE(page.find("a &lt; b"), std::string::npos);
  EXPECT_TRUE(ends(compile(scaleSource, R"({"html": true, "stage": "asm"})").status,
                   RaddleInvalidInput, "'html' needs"));
}

TEST(Compile, CanLeaveOutTheGeneralVariant) {
  std::vector<float> x = count(16), y(8);
  View strided{x.data(), 8, 2};
  EXPECT_TRUE(ends(Emulated(getScaleBundle()).run({strided, scalar(1), view(y)})));
  Emulated declared(compile(scaleSource, R"({"general": false})")["bundle"]);
  EXPECT_TRUE(ends(declared.run({strided, scalar(1), view(y)}), RaddleUnmetCondition,
                   "argument 0 (x) has stride 1"));
}

TEST(Compile, PlacesAnErrorInTheText) {
  Made made = compile("\n  func.func @f( {");
  EXPECT_TRUE(ends(made.status, RaddleCompileError, "k.mlir:2:16: expected"));
  ASSERT_EQ(made.getDiagnostics().size(), 1U);
  EXPECT_EQ(listArtifacts(made), "");
  EXPECT_TRUE(ends(compile(std::string("\xff\0", 2)).status, RaddleCompileError, "UTF-8"));
  EXPECT_TRUE(ends(compile("").status, RaddleCompileError, "there is no kernel"));
}

TEST(Compile, PlacesAnErrorAtAnOpsLocationAndNamesItsCallers) {
  Made made = compile(R"(func.func @f(%x: memref<?xf32>) {
    %i = arith.constant 0 : index
    %a = tile.load %x[%i, %i] : memref<?xf32> -> tensor<8xf32>
        loc(callsite("helper.py":3:5 at "kernel.py":20:9))
    return
  })");
  ASSERT_EQ(made.getDiagnostics().size(), 1U);
  RaddleDiagnostic error = made.getDiagnostics()[0];
  EXPECT_EQ(std::tuple(error.severity, std::string(error.file), error.line, error.column),
            std::tuple(RaddleSeverityError, "helper.py", 3, 5));
  ASSERT_EQ(error.noteCount, 1U);
  EXPECT_EQ(std::tuple(error.notes->severity, std::string(error.notes->file), error.notes->line),
            std::tuple(RaddleSeverityNote, "kernel.py", 20));
}

TEST(Compile, RefusesBadOptions) {
  for (auto [options, words] : {std::pair("{", "not valid JSON"),
                                {"[]", "expected object"},
                                {R"({"target": "sm_90a"})", "unknown option 'target'"},
                                {R"({"targets": ["sm_13"]})", "unknown target 'sm_13'"},
                                {R"({"general": 1})", "expected boolean at options.general"},
                                {R"({"stage": "sass"})", "unknown stage"},
                                {R"({"mapping": {"stages": 0}})", "positive integer"}}) {
    Made made = compile(scaleSource, options);
    EXPECT_TRUE(ends(made.status, RaddleInvalidInput, words));
    EXPECT_EQ(made.getDiagnostics().size(), 1U);
  }
  EXPECT_TRUE(ends(raddleCompile(makeCompiler().get(), toBytes(scaleSource), "", "{}", nullptr),
                   RaddleInvalidInput, "null"));
}

TEST(Compile, NeedsTheAssemblerOnlyForABinary) {
  auto compiler = makeCompiler("/absent/ptxas");
  auto run = [&](const char *options) {
    return Made(raddleCompile, compiler.get(), toBytes(scaleSource), nullptr, options).status;
  };
  EXPECT_TRUE(ends(run(R"({"stage": "asm"})")));
  EXPECT_TRUE(ends(run("{}"), RaddleInvalidInput, "ptxas is not at '/absent/ptxas'"));
}

TEST(Compile, LeavesSignalsToItsHost) {
  ASSERT_TRUE(ends(compile(scaleSource).status));
  for (int signal : {SIGINT, SIGSEGV, SIGTERM}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    EXPECT_TRUE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) << signal;
  }
}

TEST(Compile, TellsItsVersionsAndTargets) {
  EXPECT_TRUE(std::regex_match(raddleGetVersion(), std::regex(R"([\d.]+\+llvm22.*\.[\da-f]{16})")));
  auto compiler = makeCompiler();
  const char *version = nullptr;
  ASSERT_TRUE(ends(raddleCompilerGetAssemblerVersion(compiler.get(), &version)));
  EXPECT_TRUE(std::regex_match(version, std::regex(R"(\d+\.\d+\.[1-9]\d*)")));
  EXPECT_STREQ(raddleGetTargetName(0), "sm_90a");
  EXPECT_EQ(raddleGetTargetName(99), nullptr);
  EXPECT_TRUE(std::string(raddleDescribeTarget("sm_90a")).find("\"shared_bytes\":232448") !=
              std::string::npos);
  EXPECT_EQ(raddleDescribeTarget("sm_13"), nullptr);
}

} // namespace
} // namespace raddle
