# The module libfrit-cuda.so. It carries the CUDA runtime inside it, and opens cuBLASLt when that is first needed.
# Machine code is built for Ampere and Hopper. The driver compiles Hopper's PTX for anything newer.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "The compute capabilities to build for")
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
# CMake learnt this flag in 3.25.2, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
find_package(CUDAToolkit 12.0 REQUIRED)

frit_layer(cuda FOLDER . USES shared LIBRARIES CUDA::cudart_static)
target_compile_definitions(frit_cuda PRIVATE FRIT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# fmt 9 turns constexpr off under nvcc, and nvcc cannot run its check of format strings.
target_compile_definitions(frit_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:FMT_USE_CONSTEXPR=1;FMT_CONSTEVAL=>")
target_compile_options(frit_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")

add_library(frit-cuda MODULE)
target_link_libraries(frit-cuda PRIVATE frit_cuda frit_shared frit)
target_link_options(frit-cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(frit-cuda PROPERTIES INSTALL_RPATH "$ORIGIN")
