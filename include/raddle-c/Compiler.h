/* The C API of libraddle: compiles, links, exports, interprets and emulates kernels.
 *
 * Every function is thread-safe, and no option outlives the call or the object that it was given
 * to. A function that fails leaves a message for raddleGetLastError. Options are the text of a JSON
 * object, in which every key may be left out and an unknown key is an error; NULL means "{}". */

#ifndef RADDLE_C_COMPILER_H
#define RADDLE_C_COMPILER_H

#include "raddle-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct RaddleCompiler RaddleCompiler;
typedef struct RaddleEmulator RaddleEmulator;
/* The diagnostics and artifacts of one call. A call that takes a place for one sets it even when
 * it fails, though then perhaps to NULL, which reads as an empty result. The caller destroys it. */
typedef struct RaddleResult RaddleResult;

/* Text or binary data. What the library gives is followed by a zero byte that `size` leaves out. */
typedef struct RaddleBytes {
  const void *data;
  size_t size;
} RaddleBytes;

typedef enum RaddleSeverity {
  RaddleSeverityError = 0,
  RaddleSeverityWarning = 1,
  /* A fallback: the code is right, but slower than it might be. */
  RaddleSeverityRemark = 2,
  RaddleSeverityNote = 3
} RaddleSeverity;

typedef struct RaddleDiagnostic {
  int32_t severity; /* a RaddleSeverity */
  /* From the op's location, and the innermost place if that is a call site. They count from 1, and
   * are 0, with an empty `file`, where there is none. */
  int32_t line;
  int32_t column;
  const char *file;
  const char *message;
  /* Further places that bear on it, callers among them. Notes have none of their own. */
  const struct RaddleDiagnostic *notes;
  size_t noteCount;
  const RaddleExtension *extensions;
} RaddleDiagnostic;

/* What these give lives as long as the result. */
const RaddleDiagnostic *raddleResultGetDiagnostics(const RaddleResult *result, size_t *count);
/* `data` is NULL if there is no such artifact. */
RaddleBytes raddleResultGetArtifact(const RaddleResult *result, const char *name);
/* NULL past the last. */
const char *raddleResultGetArtifactName(const RaddleResult *result, size_t index);
void raddleResultDestroy(RaddleResult *result);

/* Such as "0.1.0+llvm22.1.8.5d41402abc4b2a76". The last part is a hash of the library's code, so
 * the whole can key a cache. */
const char *raddleGetVersion(void);

/* The targets that can be compiled for; NULL past the last. */
const char *raddleGetTargetName(size_t index);
/* What the compiler's table says of that target, as a JSON object that lives as long as the
 * library; NULL for an unknown target. The keys are the attributes of rd.Target in docs/python.md;
 * "float8" names the family that the matrix unit takes: "ocp", "fnuz" or "". "rates", for a clock
 * and a processor, and "latencies", in cycles, are the model's. */
const char *raddleDescribeTarget(const char *target);

/* `assembler` is the path of ptxas. NULL means the one that the environment variable RADDLE_PTXAS
 * names, else the one in the bin folder beside this library's folder, else the one on PATH. It is
 * first looked for, and run, when a call needs it. */
RaddleStatus raddleCompilerCreate(const char *assembler, RaddleCompiler **compiler);
void raddleCompilerDestroy(RaddleCompiler *compiler);
/* Such as "13.5.37". The text lives as long as the compiler. */
RaddleStatus raddleCompilerGetAssemblerVersion(RaddleCompiler *compiler, const char **version);

/* Compiles the one kernel in `source`, which is IR as text. Diagnostics of ops that have no
 * location of their own name `fileName`, which may be NULL.
 *
 * Options:    "targets"   ["sm_90a"]
 *             "mapping"   {}, with the keys that docs/compiling.md lists
 *             "general"   true; whether the bundle also gets the variant that takes any arrays
 *             "stage"     "bundle", or stop after "llvm", "asm" or "binary"; the first two need no
 *                         assembler
 *             "validate"  false; whether to interpret the kernel after each pass
 *             "html"      false; whether to make the report as a page too
 *             "sources"   {}; for that page, the text of each other file that locations name, by
 *                         its name. No file is read
 *
 * Artifacts, as far as the stage reaches. All but the last describe the first target's first
 * variant:    "tile", "aref", "llvm", "ptx" or "amdgcn", "binary", "report" (JSON), "explanation"
 * (the report for a reader), "html", "mapping" (JSON that pins the choices made), "bundle" (a .rdl
 *             file) */
RaddleStatus raddleCompile(RaddleCompiler *compiler, RaddleBytes source, const char *fileName,
                           const char *options, RaddleResult **result);

/* Makes one function of the bundles of several kernels, as the artifact "bundle". docs/embedding.md
 * has the rules of the plan, which looks like this:
 *
 *   {"name": "f",
 *    "parameters": [{"name": "x", "type": "bf16", "rank": 2}, {"name": "s", "type": "f32"},
 *                   {"name": "y", "type": "f32", "rank": 1, "output": true}],
 *    "targets": [{
 *      "name": "sm_90a",
 *      "conditions": [{"holds": ["eq", ["extent", 0, 1], 64], "text": "x has 64 columns"}],
 *      "outputs": [{"extents": [["extent", 0, 0]], "zeroed": true}],
 *      "buffers": [{"bytes": ["mul", 4, ["processors"]], "zeroed": false}],
 *      "launches": [{"kernel": 0, "arguments": [
 *        {"parameter": 0},
 *        {"parameter": 2, "offset": 1, "extents": [["sub", ["extent", 2, 0], 1]], "strides": [1]},
 *        {"buffer": 0, "offset": 0, "extents": [["processors"]], "strides": [1]},
 *        {"parameter": 1}, {"integer": ["extent", 0, 0]}, {"float": 0.5}, {"float": "-inf"}]}]}]}
 *
 * An expression is an integer, or a list that starts with its operator. The leaves are "scalar" and
 * "address" (of a parameter), "extent" and "stride" (of a parameter and an axis), and "processors".
 * These take two operands: "add", "sub", "mul", "floordiv", "ceildiv", "rem", "min", "max", "eq",
 * "lt", "le", "and", "or". ["value", i] stands for one of the target's "values", which is a list of
 * expressions that may each use the earlier ones. Offsets and strides count elements. */
RaddleStatus raddleLink(const char *plan, const RaddleBytes *kernels, size_t count,
                        RaddleResult **result);

/* Wraps a bundle in typed C functions for this machine. The artifacts are "header" and "object",
 * and "name", which is what the functions are named after and suits the two files.
 *
 * Options:    "name"      the bundle's name */
RaddleStatus raddleExportC(RaddleBytes bundle, const char *options, RaddleResult **result);

/* Runs a kernel's sequential meaning on arrays in host memory, of any strides and alignment. The
 * arguments are checked as a launch checks them. */
RaddleStatus raddleInterpret(RaddleBytes source, const char *fileName,
                             const RaddleArgument *arguments, size_t count, RaddleResult **result);
/* Checks the source and the arguments as raddleInterpret does, and runs nothing. */
RaddleStatus raddleInterpretCheck(RaddleBytes source, const char *fileName,
                                  const RaddleArgument *arguments, size_t count,
                                  RaddleResult **result);
/* Counts a kernel's work for given sizes, and touches no data. The option "sizes" has a list for
 * each parameter: an array's extents, an integer's value, or nothing. Gives the JSON artifact
 * "work". */
RaddleStatus raddleCountWork(RaddleBytes source, const char *fileName, const char *options,
                             RaddleResult **result);

/* A device that runs GPU code on the CPU. Each has its own settings and memory, and runs one call
 * at a time.
 *
 * Options:    "target"          "sm_90a"; any target, or "sm_86", "sm_89" or "sm_120"
 *             "sanitize"        false; whether to report hazards that hardware would let pass
 *             "sms"             132, the number of processors that it claims to have
 *             "seed"            0; picks the order of warps and when asynchronous work lands
 *             "bank_conflicts"  false; whether to count them */
RaddleStatus raddleEmulatorCreate(const char *options, RaddleEmulator **emulator);
void raddleEmulatorDestroy(RaddleEmulator *emulator);
/* For raddleFunctionLoad and all else in Runtime.h. It belongs to the emulator. */
RaddleDevice *raddleEmulatorGetDevice(RaddleEmulator *emulator);
/* Runs a function that was loaded on that device directly on arrays in host memory, with a
 * workspace of its own. An access outside the arrays' spans, a deadlock and a hazard are each a
 * RaddleKernelFault, whose message is the emulator's report. */
RaddleStatus raddleEmulatorRun(RaddleEmulator *emulator, const RaddleFunction *function,
                               const RaddleArgument *arguments, size_t count);
/* What "bank_conflicts" has counted since this was last called. The artifact "accesses" is a JSON
 * list, with an object for each instruction that used shared memory: "kernel", "opcode",
 * "code_line", "file", "line", "executions", "wavefronts" and "conflicts". */
RaddleStatus raddleEmulatorTakeSharedAccesses(RaddleEmulator *emulator, RaddleResult **result);
/* Gives the bytes of global memory that this thread's emulated kernels have read and written since
 * it last called this, and 0 if they were not counted. They are counted from now on if `counts` is
 * not 0. */
RaddleStatus raddleEmulatorCountGlobalBytes(int counts, uint64_t *read, uint64_t *written);

#ifdef __cplusplus
}
#endif

#endif /* RADDLE_C_COMPILER_H */
