# A layer's headers are included as "<layer>/file.hpp". Each layer gets an include folder that holds a link to its own
# source folder and nothing else, so it cannot include a layer that it does not list under USES.

# The headers of the layer in `folder`, as the target frit_<name>_headers.
function(frit_layer_headers name folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${folder} ${root}/${name} SYMBOLIC)
  add_library(frit_${name}_headers INTERFACE)
  target_include_directories(frit_${name}_headers INTERFACE ${root})
  target_link_libraries(frit_${name}_headers INTERFACE frit_public_headers ${ARGN})
endfunction()

# frit_layer(name FOLDER f USES layers... LIBRARIES libraries...) compiles a folder into the target frit_<name>.
function(frit_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER" "USES;LIBRARIES")
  get_filename_component(folder ${arg_FOLDER} ABSOLUTE)
  list(TRANSFORM arg_USES REPLACE "(.+)" "frit_\\1_headers")
  frit_layer_headers(${name} ${folder} ${arg_USES})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  list(REMOVE_ITEM sources "" ${FRIT_UNNEEDED_SOURCES})
  add_library(frit_${name} OBJECT ${sources})
  target_link_libraries(frit_${name} PRIVATE frit_${name}_headers ${arg_LIBRARIES})
endfunction()

# Writes families.inc, which declares and lists the function that each file of src/llm/families defines.
function(frit_list_families target)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/llm/families/*.cpp)
  list(TRANSFORM files REPLACE ".*/(.+)[.]cpp$" "\\1" OUTPUT_VARIABLE names)
  list(JOIN names "(), " declared)
  list(JOIN names ", " listed)
  file(CONFIGURE OUTPUT families/families.inc CONTENT
       "namespace frit::llm::families {\nFamily ${declared}();\nconstexpr std::array kAll{${listed}};\n}\n")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/families)
endfunction()

# Writes html_entities.inc, a string of JSON with HTML's named characters, from Python's copy of the standard's table.
function(frit_list_html_entities target)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import html.entities, json; print(json.dumps(html.entities.html5))"
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  file(CONFIGURE OUTPUT entities/html_entities.inc CONTENT "R\"json(@table@)json\"\n" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/entities)
endfunction()
