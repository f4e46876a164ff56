cmake_minimum_required(VERSION 3.18)
project(rank CXX)

add_executable(rank rank.cpp)
target_compile_features(rank PRIVATE cxx_std_17)

# CMAKE_PREFIX_PATH says where ONNX Runtime is. OpenCV only reads the photos.
find_path(ORT_HEADERS onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_path(OPENCV_HEADERS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4 opencv5 REQUIRED)
target_include_directories(rank PRIVATE ${ORT_HEADERS} ${OPENCV_HEADERS})
foreach(name onnxruntime opencv_core opencv_imgcodecs opencv_imgproc)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_link_libraries(rank PRIVATE ${${name}_LIBRARY})
endforeach()

# conda-forge's ONNX Runtime needs the C++ library that lies beside it, which can be newer than the system's.
get_filename_component(ORT_FOLDER ${onnxruntime_LIBRARY} DIRECTORY)
target_link_directories(rank PRIVATE ${ORT_FOLDER})
