// The C interface to devices, views, operators by name, packages and files.
#include <deque>

#include "frit/frit.h"
#include "on_each_device.hpp"
#include "probe/ops.h"
#include "probe/ops.hpp"

namespace {

using Values = std::vector<float>;

class CCalls : public OnEachDevice {
 protected:
  static void SetUpTestSuite() {
    const auto folder = std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib/test-packages";
    ASSERT_EQ(frit_load_packages((folder / "libfrit-ops-probe.so").c_str()), FRIT_OK) << frit_last_error();
  }
  void TearDown() override { std::for_each(owned_.begin(), owned_.end(), frit_tensor_destroy); }

  /// A place for a tensor that is destroyed with the test.
  frit_tensor*& slot() { return owned_.emplace_back(); }

  frit_tensor* matrix(Values values, int64_t rows) {
    const std::array<int64_t, 2> shape{rows, std::ssize(values) / rows};
    frit_tensor*& made = slot();
    EXPECT_EQ(frit_tensor_create({shape.data(), 2}, FRIT_F32, GetParam(), &made), FRIT_OK);
    EXPECT_EQ(frit_tensor_write(made, values.data(), frit_tensor_bytes(made), nullptr), FRIT_OK);
    return made;
  }

  static Values read(const frit_tensor* x) {
    Values values(frit_tensor_bytes(x) / sizeof(float));
    EXPECT_EQ(frit_tensor_read(x, values.data(), frit_tensor_bytes(x), nullptr), FRIT_OK) << frit_last_error();
    return values;
  }

  void run(frit_status planned) {
    ASSERT_EQ(planned, FRIT_OK) << frit_last_error();
    const frit::Tensor workspace = frit::Tensor::empty({static_cast<int64_t>(bytes)}, frit::DType::u8, GetParam());
    EXPECT_EQ(frit_plan_run(plan, workspace.data(), bytes, nullptr), FRIT_OK);
    frit_plan_destroy(plan);
  }

  static void expect_error(frit_status status, const std::string& message) {
    EXPECT_NE(status, FRIT_OK);
    EXPECT_NE(std::string(frit_last_error()).find(message), std::string::npos) << frit_last_error();
  }

  frit_plan* plan = nullptr;
  size_t bytes = 0;

 private:
  std::deque<frit_tensor*> owned_;
};

TEST_P(CCalls, ListsAndDescribesItsDevice) {
  frit_device_info info{};
  ASSERT_EQ(frit_device_describe(GetParam(), &info), FRIT_OK);
  EXPECT_STREQ(info.id, frit_tensor_device(matrix({1}, 1)));
  size_t count = 0;
  const char* id = nullptr;
  ASSERT_EQ(frit_device_count(&count), FRIT_OK);
  ASSERT_EQ(frit_device_at(0, &id), FRIT_OK);
  EXPECT_STREQ(id, "cpu");
  expect_error(frit_device_at(count, &id), "but there are");
}

TEST_P(CCalls, BorrowsOnlyMemoryThatTheDeviceReaches) {
  std::array<float, 4> host{1, 2, 3, 4};
  const std::array<int64_t, 2> shape{2, 2};
  const std::array<int64_t, 2> strides{4, 8};
  frit_tensor*& x = slot();
  const frit_status status =
      frit_tensor_borrow(host.data(), {shape.data(), 2}, strides.data(), FRIT_F32, GetParam(), &x);
  if (GetParam() == std::string("cpu")) {
    EXPECT_EQ(read(x), (Values{1, 3, 2, 4}));
  } else {
    expect_error(status, "data is not memory that");
  }
}

TEST_P(CCalls, ViewsShareMemory) {
  frit_tensor* x = matrix({1, 2, 3, 4, 5, 6}, 2);
  frit_tensor *&columns = slot(), *&turned = slot(), *&flat = slot();
  const std::array<int64_t, 3> numbers{1, 0, -1};
  ASSERT_EQ(frit_tensor_slice(x, -1, 2, -1, -2, &columns), FRIT_OK);
  ASSERT_EQ(frit_tensor_permute_dims(columns, {numbers.data(), 2}, &turned), FRIT_OK);
  run(frit_negative_plan(x, x, &bytes, &plan));
  EXPECT_EQ(read(turned), (Values{-3, -6, -1, -4}));
  expect_error(frit_tensor_reshape(turned, {&numbers[2], 1}, &flat), "copy it first");
}

TEST_P(CCalls, InfersAnOperatorByNameAndAddsItToAGraph) {
  const int64_t huge = int64_t{1} << 50;
  frit_tensor *&described = slot(), *&inferred = slot(), *&y = slot();
  ASSERT_EQ(frit_tensor_describe({&huge, 1}, FRIT_F32, &described), FRIT_OK);
  std::array arguments{frit_tensor_argument("x", described), frit_int_argument("axis", -1),
                       frit_int_argument("keepdims", 1)};
  ASSERT_EQ(frit_operator_infer("sum", arguments.data(), 3, &inferred, 1), FRIT_OK) << frit_last_error();
  EXPECT_EQ(frit_tensor_shape(inferred).values[0], 1);
  expect_error(frit_operator_run("sum", arguments.data(), 3, nullptr, &y, 1), "sum: x is only described");

  frit_tensor* x = matrix({0, 0, 0, 0}, 2);
  arguments[0] = frit_tensor_argument("x", x);
  frit_stream* stream = nullptr;
  frit_graph* graph = nullptr;
  ASSERT_EQ(frit_stream_current(GetParam(), &stream), FRIT_OK);
  ASSERT_EQ(frit_stream_begin_capture(stream), FRIT_OK);
  EXPECT_EQ(frit_operator_run("sum", arguments.data(), 3, stream, &y, 1), FRIT_OK);
  ASSERT_EQ(frit_stream_end_capture(stream, &graph), FRIT_OK);
  EXPECT_EQ(frit_tensor_write(x, Values{1, 2, 3, 4}.data(), 16, stream), FRIT_OK);
  EXPECT_EQ(frit_graph_replay(graph), FRIT_OK);
  EXPECT_EQ(read(y), (Values{3, 7}));
  frit_graph_destroy(graph);
  frit_stream_destroy(stream);
}

TEST_P(CCalls, RefusesMismatchedArguments) {
  frit_tensor* x = matrix({1, 2}, 1);
  const auto call = [&](const char* name, frit_argument other) {
    const std::array arguments{frit_tensor_argument("x", x), other};
    return frit_operator_plan(name, arguments.data(), 2, &bytes, &plan);
  };
  expect_error(call("softmax", frit_real_argument("axis", 0.5)),
               "softmax: axis is given a value of another type than int");
  expect_error(call("softmax", frit_int_argument("axes", 0)), "softmax has no argument called 'axes'");
  expect_error(call("softmax", frit_no_argument("axis")), "softmax: axis is not optional");
  expect_error(call("softmax", frit_tensor_argument("x", x)), "softmax: x is given twice");
  expect_error(call("top_k", frit_int_argument("axis", 0)), "top_k: k is required");
  expect_error(call(nullptr, {}), "name is NULL");
  expect_error(frit_operator_infer("top_k", nullptr, 0, &slot(), 1), "output_count is 1, expected 2");
  ASSERT_EQ(probe_blend_plan({&x, 1}, nullptr, {}, nullptr, false, FRIT_F32, nullptr, matrix({0, 0}, 1),
                             matrix({0, 0}, 1), &bytes, &plan),
            FRIT_OK);
  expect_error(frit_plan_run(plan, frit_tensor_data(x), bytes - 1, nullptr), "blend: the workspace has");
  if (GetParam() != std::string("cpu")) expect_error(frit_plan_run(plan, &bytes, bytes, nullptr), "is not memory on");
  frit_plan_destroy(plan);
}

TEST_P(CCalls, CallsEachVersionAndClassOfAPackagesOperators) {
  frit_tensor* x = matrix({1, 2, 3, 4}, 2);
  frit_tensor* total = matrix(Values(4), 2);
  frit_tensor* y = matrix(Values(4), 2);
  const frit_scalar shift{true, 10, 0};
  run(probe_blend_plan({&x, 1}, nullptr, shift, nullptr, false, FRIT_F32, nullptr, total, y, &bytes, &plan));
  EXPECT_EQ(read(y), (Values{11, 12, 13, 14}));
  run(probe_blend_plan_v2({&x, 1}, x, shift, nullptr, true, FRIT_F32, "sum", 3, total, y, &bytes, &plan));
  EXPECT_EQ(read(y), (Values{-16, -22, -28, -34}));
  const int64_t two = 2;
  frit_tensor*& sums = slot();
  ASSERT_EQ(frit_tensor_create({&two, 1}, FRIT_F32, GetParam(), &sums), FRIT_OK);
  run(probe_last_sum_plan(x, sums, &bytes, &plan));
  EXPECT_EQ(read(sums), (Values{3, 7}));
  expect_error(probe_last_sum_plan(x, nullptr, &bytes, &plan), "last_sum: output y is NULL");
  expect_error(probe_misbehave(x, "throws"), "misbehave: on purpose");

  const frit::Tensor part = frit::Tensor::from_vector<float>({1, 2}, GetParam()).reshape({1, 2});
  EXPECT_EQ(probe::blend({part, part}, {}, 1, {.gain = 2}).y.to_vector<float>(), (Values{5, 9}));
}

TEST_P(CCalls, MultipliesByAWeightFromBlocksThatItHasPacked) {
  // One q8_0 block: an f16 scale of 2, then 32 bytes.
  std::array<uint8_t, 34> block{0x00, 0x40, 3, 5};
  const std::array<int64_t, 3> extents{1, 32, 34};
  frit_tensor *&raw = slot(), *&weight = slot(), *&packed = slot();
  ASSERT_EQ(frit_tensor_create({&extents[2], 1}, FRIT_U8, GetParam(), &raw), FRIT_OK);
  ASSERT_EQ(frit_tensor_write(raw, block.data(), block.size(), nullptr), FRIT_OK);
  ASSERT_EQ(frit_tensor_create({extents.data(), 2}, FRIT_Q8_0, GetParam(), &weight), FRIT_OK);
  run(frit_from_blocks_plan(raw, weight, &bytes, &plan));
  ASSERT_EQ(frit_pack(weight, nullptr, &packed), FRIT_OK);
  frit_tensor* y = matrix({0}, 1);
  run(frit_linear_plan(matrix(Values(32, 1), 1), packed, nullptr, y, &bytes, &plan));
  EXPECT_NEAR(read(y)[0], 16, 16 * 2e-2);
}

TEST_P(CCalls, SavesInspectsAndLoadsAFile) {
  const std::string path = testing::TempDir() + "frit é " + std::to_string(getpid()) + ".safetensors";
  const std::array names{"b", "a"};
  const std::array<const char*, 3> metadata{"author", "me", nullptr};
  const std::array<const frit_tensor*, 2> tensors{matrix({1, 2}, 1), matrix({3}, 1)};
  ASSERT_EQ(frit_save(path.c_str(), names.data(), {tensors.data(), 2}, metadata.data(), FRIT_SAVE_OVERWRITE), FRIT_OK);
  EXPECT_EQ(frit_save(path.c_str(), names.data(), {tensors.data(), 2}, nullptr, 0), FRIT_ERROR_IO);
  char* json = nullptr;
  ASSERT_EQ(frit_inspect(path.c_str(), &json), FRIT_OK);
  EXPECT_NE(std::string(json).find(R"("metadata":{"author":"me"})"), std::string::npos) << json;
  frit_free(json);
  frit_tensor_map* map = nullptr;
  ASSERT_EQ(frit_load(path.c_str(), GetParam(), 0, &map), FRIT_OK);
  std::filesystem::remove(path);
  EXPECT_STREQ(frit_tensor_map_name(map, 1), "b");
  frit_tensor*& b = slot();
  expect_error(frit_tensor_map_get(map, "c", &b), "the file has no tensor called 'c'");
  ASSERT_EQ(frit_tensor_map_get(map, "b", &b), FRIT_OK);
  frit_tensor_map_destroy(map);
  EXPECT_EQ(read(b), (Values{1, 2}));
}

INSTANTIATE_ON_EACH_DEVICE(CCalls);

}  // namespace
