# The module libfrit-vulkan.so. It opens the loader when it is first used, and carries its shaders as SPIR-V.
set(shader_folder ${CMAKE_CURRENT_BINARY_DIR}/shaders)
file(MAKE_DIRECTORY ${shader_folder})
set(glslc ${FRIT_GLSLC} --target-env=vulkan1.2 -Werror -I${CMAKE_CURRENT_SOURCE_DIR}/glsl -I${FRIT_GENERATED}/private)

# Compiles and validates one shader for each of the types that it computes in. The name `matvec+integer_dot` stands for
# matvec.comp with INTEGER_DOT defined, which is then called matvec_integer_dot.
function(frit_shader given)
  string(REPLACE "+" "_" name ${given})
  string(REGEX REPLACE "[+].*" "" file ${given})
  foreach(lane ${ARGN})
    string(REGEX REPLACE "^${file}" "-DLANE_${lane}" definitions ${given})
    string(REPLACE "+" ";-D" definitions ${definitions})
    string(TOUPPER "${definitions}" definitions)
    file(GLOB source ${CMAKE_CURRENT_SOURCE_DIR}/*/${file}.comp)
    set(stem ${shader_folder}/${name}_${lane})
    add_custom_command(
      OUTPUT ${stem}.words
      COMMAND ${glslc} ${definitions} ${source} -o ${stem}.spv
      COMMAND ${FRIT_SPIRV_VAL} --target-env vulkan1.2 --scalar-block-layout ${stem}.spv
      COMMAND ${glslc} ${definitions} ${source} -mfmt=num -MD -MF ${stem}.d -o ${stem}.words
      DEPENDS ${source}
      DEPFILE ${stem}.d)
    list(APPEND shader_words ${stem}.words)
    string(APPEND shader_arrays "constexpr uint32_t k_${name}_${lane}[] = {\n#include \"${name}_${lane}.words\"\n};\n")
    string(APPEND shader_rows "    {\"${name}\", DType::${lane}, k_${name}_${lane}},\n")
  endforeach()
  return(PROPAGATE shader_words shader_arrays shader_rows)
endfunction()

foreach(name map fold scan source matmul)
  frit_shader(${name} f32 f64 i64)
endforeach()
foreach(name chain chain+specialised)
  frit_shader(${name} f32 f64)
endforeach()
foreach(name chain_fold chain_fold+specialised attention causal_conv combine cut_tiles delta_rule group halve lookup matvec matvec+integer_dot norm put quantize rope rope_and_cache route sample sort take write_cache)
  frit_shader(${name} f32)
endforeach()

set(probe ${shader_folder}/probe)
file(WRITE ${probe}.comp "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${glslc} ${probe}.comp -o ${probe}.spv RESULT_VARIABLE too_old OUTPUT_QUIET ERROR_QUIET)
foreach(given cooperative attention+matrix_units)
  if(NOT too_old)
    frit_shader(${given} f32)
    continue()
  endif()
  # Debian 12's glslc has no cooperative matrices. A test checks that these copies are current.
  string(REPLACE "+" "_" name ${given})
  file(GLOB compiled ${CMAKE_CURRENT_SOURCE_DIR}/*/${name}.spv)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${compiled})
  file(READ ${compiled} digits HEX)
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words ${digits})
  string(APPEND shader_arrays "constexpr uint32_t k_${name}_f32[] = {${words}};\n")
  string(APPEND shader_rows "    {\"${name}\", DType::f32, k_${name}_f32},\n")
endforeach()
file(CONFIGURE OUTPUT ${shader_folder}/shaders.inc CONTENT "${shader_arrays}constexpr Shader kShaders[] = {\n${shader_rows}};\n")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
file(GLOB shader_sources CONFIGURE_DEPENDS */*.comp glsl/*.glsl)
set(argument_writer ${PROJECT_SOURCE_DIR}/tools/shader_arguments.py)
add_custom_command(
  OUTPUT ${shader_folder}/arguments.inc
  COMMAND ${Python_EXECUTABLE} -B ${argument_writer} ${shader_folder}/arguments.inc ${shader_sources}
  DEPENDS ${argument_writer} ${shader_sources})

frit_layer(vulkan FOLDER . USES kernels LIBRARIES ${CMAKE_DL_LIBS})
target_sources(frit_vulkan PRIVATE ${shader_words} ${shader_folder}/arguments.inc)
target_include_directories(frit_vulkan PRIVATE ${shader_folder})
target_include_directories(frit_vulkan SYSTEM PRIVATE ${FRIT_VULKAN_HEADERS})
# Vulkan's structs are filled in by name, and the rest of each is zero.
target_compile_options(frit_vulkan PRIVATE -Wno-missing-field-initializers)
