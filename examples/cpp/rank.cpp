// Print a line for each face in some photos. The model is a file from `mwr pack BUNDLE --faces`.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <filesystem>
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

void rank(Ort::Session& session, const char* path) {
  cv::Mat image = cv::imread(path);  // It is turned upright, as its EXIF says.
  if (image.empty()) throw std::runtime_error(std::string(path) + " cannot be read as a picture");
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);

  const std::array<int64_t, 3> shape{image.rows, image.cols, 3};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto photo = Ort::Value::CreateTensor(memory, image.data, image.total() * 3, shape.data(), 3);
  const std::array inputs{"photo"};
  const std::array outputs{"box", "rank", "value", "unfamiliar"};
  const auto found = session.Run({}, inputs.data(), &photo, 1, outputs.data(), outputs.size());

  const size_t faces = found[1].GetTensorTypeAndShapeInfo().GetElementCount();
  // A model of labels with fractions has ranks that are floats.
  const bool whole = found[1].GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
  if (!faces) std::cerr << path << ": no face\n";
  for (size_t n = 0; n < faces; ++n) {
    const int32_t* box = found[0].GetTensorData<int32_t>() + 4 * n;
    const float rank = whole ? found[1].GetTensorData<int32_t>()[n] : found[1].GetTensorData<float>()[n];
    std::cout << path << ": rank " << rank << ", value " << found[2].GetTensorData<float>()[n]
              << ", box " << box[0] << ' ' << box[1] << ' ' << box[2] << ' ' << box[3]
              << (found[3].GetTensorData<bool>()[n] ? ", unfamiliar\n" : "\n");
  }
}

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: rank MODEL.onnx PHOTO...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  environment.DisableTelemetryEvents();
  Ort::Session session(environment, std::filesystem::path(arguments[1]).c_str(), Ort::SessionOptions{});
  for (int n = 2; n < count; ++n) rank(session, arguments[n]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
