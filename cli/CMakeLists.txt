find_package(gflags REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(rondo ${sources})
# The command is a client of the SDK: of the source tree it sees this folder and the public headers.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/include/cli SYMBOLIC)
target_include_directories(rondo PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_definitions(rondo PRIVATE RONDO_VERSION="${PROJECT_VERSION}")
target_link_libraries(rondo PRIVATE rondo::host nlohmann_json::nlohmann_json)
# Static where there is a choice, so that the installed command runs on a machine without gflags.
target_link_libraries(rondo PRIVATE $<IF:$<TARGET_EXISTS:gflags_static>,gflags_static,gflags>)
