// The driver's limits and errors.

#include "Harness.h"

#include <thread>

namespace raddle::emulator::test {
namespace {

// The values of CUresult and CUfunction_attribute.
constexpr int invalidValue = 1, invalidImage = 200, invalidContext = 201, invalidHandle = 400;
constexpr int notFound = 500, outOfResources = 701, alreadyRegistered = 712, notRegistered = 713;
constexpr int launchFailed = 719, invalidClusterSize = 912;
constexpr int maxDynamicShared = 8, nonPortableCluster = 14;

class Driver : public testing::Test {
protected:
  void SetUp() override { start(); }

  void load(const std::string &rest) {
    std::string text = ".version 8.7 .target sm_90a .address_size 64 .entry k" + rest;
    ASSERT_EQ(call("cuModuleLoadData", &module, text.c_str()), 0) << takeLastReport();
    ASSERT_EQ(call("cuModuleGetFunction", &function, module, "k"), 0);
  }

  int launch(LaunchConfig config, uint32_t cluster = 0) {
    LaunchConfig::Attribute attribute{.value = {cluster, 1, 1}};
    config.attributes = &attribute;
    config.attributeCount = cluster != 0;
    return call("cuLaunchKernelEx", &config, function, nullptr, nullptr);
  }

  void *module = nullptr, *function = nullptr;
};

TEST_F(Driver, ContextsBelongToThreads) {
  std::thread([] {
    EXPECT_EQ(call("cuCtxSynchronize"), invalidContext);
    void *context = nullptr;
    ASSERT_EQ(call("cuDevicePrimaryCtxRetain", &context, 0), 0);
    ASSERT_EQ(call("cuCtxPushCurrent_v2", context), 0);
    EXPECT_EQ(call("cuCtxSynchronize"), 0);
    ASSERT_EQ(call("cuCtxPopCurrent_v2", &context), 0);
    EXPECT_EQ(call("cuCtxSynchronize"), invalidContext);
  }).join();
  EXPECT_EQ(getCudaProcAddress("cuGraphLaunch"), nullptr);
}

TEST_F(Driver, MemoryHasExactBounds) {
  uint64_t address = 0;
  std::array<char, 16> host = {};
  ASSERT_EQ(call("cuMemAlloc_v2", &address, size_t{10}), 0);
  EXPECT_EQ(call("cuMemsetD8_v2", address, uint8_t{3}, size_t{10}), 0);
  EXPECT_EQ(call("cuMemcpyDtoH_v2", host.data(), address + 2, size_t{8}), 0);
  EXPECT_STREQ(host.data(), "\3\3\3\3\3\3\3\3");
  EXPECT_EQ(call("cuMemcpyHtoD_v2", address + 2, host.data(), size_t{9}), invalidValue);
  EXPECT_EQ(call("cuMemFree_v2", address), 0);
  EXPECT_EQ(call("cuMemFree_v2", address), invalidValue);

  EXPECT_EQ(call("cuMemHostRegister_v2", &host[4], size_t{8}, 0U), 0);
  EXPECT_EQ(call("cuMemHostRegister_v2", &host[0], size_t{5}, 0U), alreadyRegistered);
  EXPECT_EQ(call("cuMemHostUnregister", &host[0]), notRegistered);
  EXPECT_EQ(call("cuMemHostUnregister", &host[4]), 0);
}

TEST_F(Driver, ModulesAndFunctions) {
  EXPECT_EQ(call("cuModuleLoadData", &module, "\177ELF\2"), invalidImage);
  load("(.param .u8 a, .param .align 64 .b8 b[128]) {}");
  size_t offset = 0, size = 0;
  EXPECT_EQ(call("cuFuncGetParamInfo", function, size_t{1}, &offset, &size), 0);
  EXPECT_EQ(std::pair(offset, size), std::pair(size_t{64}, size_t{128}));
  EXPECT_EQ(call("cuFuncGetParamInfo", function, size_t{2}, &offset, &size), invalidValue);
  EXPECT_EQ(launch({}), invalidValue);
  EXPECT_TRUE(contains(takeLastReport(), "argument 0 is missing"));
  EXPECT_EQ(call("cuModuleGetFunction", &function, module, "other"), notFound);
  EXPECT_EQ(call("cuModuleUnload", module), 0);
  EXPECT_EQ(launch({}), invalidHandle);
}

TEST_F(Driver, AFaultIsALaunchFailure) {
  load("() { trap; }");
  EXPECT_EQ(call("cuLaunchKernel", function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, nullptr, nullptr),
            launchFailed);
  EXPECT_TRUE(contains(takeLastReport(), "'trap' at PTX line 1"));
  EXPECT_EQ(takeLastReport(), "");
  const char *name = nullptr;
  EXPECT_EQ(call("cuGetErrorName", launchFailed, &name), 0);
  EXPECT_STREQ(name, "CUDA_ERROR_LAUNCH_FAILED");
}

TEST_F(Driver, LargeSharedMemoryNeedsTheOptIn) {
  load("() { .shared .b8 fixed[1024]; st.shared.u8 [fixed], 0; }");
  EXPECT_EQ(launch({.sharedBytes = 47 * 1024}), 0);
  EXPECT_EQ(launch({.sharedBytes = 47 * 1024 + 1}), invalidValue);
  EXPECT_EQ(call("cuFuncSetAttribute", function, maxDynamicShared, 226 * 1024 + 1), invalidValue);
  EXPECT_EQ(call("cuFuncSetAttribute", function, maxDynamicShared, 226 * 1024), 0);
  EXPECT_EQ(launch({.sharedBytes = 226 * 1024}), 0);
}

TEST_F(Driver, LaunchShapesAreChecked) {
  load("() {}");
  EXPECT_EQ(launch({.grid = {0, 1, 1}}), invalidValue);
  EXPECT_EQ(launch({.grid = {1, 65536, 1}}), invalidValue);
  EXPECT_EQ(launch({.block = {33, 32, 1}}), invalidValue);
  EXPECT_EQ(launch({.grid = {3, 1, 1}}, 2), invalidClusterSize);
  EXPECT_EQ(launch({.grid = {16, 1, 1}}, 16), invalidClusterSize);
  EXPECT_EQ(call("cuFuncSetAttribute", function, nonPortableCluster, 1), 0);
  EXPECT_EQ(launch({.grid = {16, 1, 1}}, 16), 0);

  load("() .reqntid 64 {}");
  EXPECT_EQ(launch({}), invalidValue);
  load("() .explicitcluster {}");
  EXPECT_EQ(launch({}), invalidClusterSize);
  load("() .reqnctapercluster 2 {}");
  EXPECT_EQ(launch({.grid = {4, 1, 1}}, 4), invalidClusterSize);
  load("() .maxnreg 128 {}");
  EXPECT_EQ(launch({.block = {1024, 1, 1}}), outOfResources);
}

TEST_F(Driver, OccupancyFollowsSharedMemoryAndSms) {
  load("() .reqnctapercluster 4 {}");
  ASSERT_EQ(call("cuFuncSetAttribute", function, maxDynamicShared, 200000), 0);
  int count = 0;
  call("cuOccupancyMaxActiveBlocksPerMultiprocessor", &count, function, 128, size_t{70000});
  EXPECT_EQ(count, 3);
  LaunchConfig config{.grid = {4, 1, 1}, .sharedBytes = 200000};
  for (auto [sms, clusters] : {std::pair(132, 33), std::pair(2, 1)}) {
    configure({.sms = sms});
    EXPECT_EQ(call("cuOccupancyMaxActiveClusters", &count, function, &config), 0);
    EXPECT_EQ(count, clusters);
  }
}

TEST_F(Driver, TensorMapLimitsAreEnforced) {
  alignas(64) std::array<char, 192> map;
  char *data = map.data();
  const std::pair<MapArguments, const char *> cases[] = {
      {{.dataType = 13}, "element type"},
      {{.extents = {1, 1, 1, 1, 1, 1}}, "rank"},
      {{.extents = {32, 0}}, "extent 0 of axis 1"},
      {{.extents = {(uint64_t{1} << 32) + 1, 1}}, "from 1 to 2^32"},
      {{.strides = {136}}, "stride 136"},
      {{.strides = {uint64_t{1} << 40}}, "below 2^40"},
      {{.box = {8, 257}}, "box extent 257"},
      {{.box = {6, 8}}, "rows of 24 bytes"},
      {{.elementStrides = {1, 9}}, "element stride 9"},
      {{.box = {32, 8}, .swizzle = 2}, "wider than the swizzle of 64"},
      {{.swizzle = 4}, "swizzle mode 4"},
      {{.fill = 1}, "only a float tensor"}};
  for (const auto &[arguments, message] : cases) {
    EXPECT_EQ(arguments.encode(map.data(), data), invalidValue);
    EXPECT_TRUE(contains(takeLastReport(), message));
  }
  EXPECT_EQ(MapArguments().encode(map.data(), data), 0);
  EXPECT_EQ(MapArguments().encode(map.data() + 32, data), invalidValue);
  EXPECT_EQ(MapArguments().encode(map.data(), data + 8), invalidValue);
}

} // namespace
} // namespace raddle::emulator::test
