# The module libfrit-cuda.so. It carries the CUDA runtime inside it, and opens cuBLASLt when that is first needed.
find_package(CUDAToolkit 12.5 REQUIRED)

frit_layer(cuda FOLDER . USES kernels LIBRARIES CUDA::cudart_static)
target_compile_definitions(frit_cuda_headers INTERFACE FRIT_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# fmt 9 turns constexpr off under nvcc, and nvcc cannot run its check of format strings.
target_compile_definitions(frit_cuda_headers INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:FMT_USE_CONSTEXPR=1;FMT_CONSTEVAL=>")
target_compile_options(frit_cuda_headers INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
set(FRIT_CUDA_LINKS -L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lrt PARENT_SCOPE)

# With a jump table, choosing a format or a function touches no code in between, and so misses the instruction cache less.
set_property(SOURCE linear/few_rows.cu array/chain.cu array/chain_fold.cu TARGET_DIRECTORY frit_cuda APPEND PROPERTY COMPILE_OPTIONS --jump-table-density=0)

# Files with `hopper` in their path use instructions that only that generation has, and are compiled for it alone.
get_target_property(sources frit_cuda SOURCES)
set(hopper_sources ${sources})
list(FILTER sources EXCLUDE REGEX "(/hopper/[^/]+|_hopper.cu)$")
list(FILTER hopper_sources INCLUDE REGEX "(/hopper/[^/]+|_hopper.cu)$")
if(hopper_sources)
  set_property(TARGET frit_cuda PROPERTY SOURCES ${sources})
  add_library(frit_hopper OBJECT ${hopper_sources})
  set_property(TARGET frit_hopper PROPERTY CUDA_ARCHITECTURES OFF)
  target_link_libraries(frit_hopper PRIVATE frit_cuda_headers)
  target_compile_options(frit_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  set(FRIT_MORE_OF_cuda frit_hopper PARENT_SCOPE)
endif()
