find_package(gflags REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(rondo ${sources})
target_include_directories(rondo PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(rondo PRIVATE RONDO_VERSION="${PROJECT_VERSION}")
target_link_libraries(rondo PRIVATE rondo::host nlohmann_json::nlohmann_json)
# Static where there is a choice, so that the installed command runs on a machine without gflags.
target_link_libraries(rondo PRIVATE $<IF:$<TARGET_EXISTS:gflags_static>,gflags_static,gflags>)
