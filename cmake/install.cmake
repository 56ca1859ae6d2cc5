# `cmake --install` and CPack. The result can be moved to any prefix.

include(CMakePackageConfigHelpers)

set(libraries rondo_static)
if(TARGET rondo_sdk_host)
  # The same archive: the linker drops what a program does not call.
  add_library(rondo_host INTERFACE)
  set_target_properties(rondo_host PROPERTIES EXPORT_NAME host)
  target_link_libraries(rondo_host INTERFACE rondo_static)
  list(APPEND libraries rondo_host)
endif()
if(RONDO_SHARED)
  list(APPEND libraries rondo_shared)
endif()
install(TARGETS ${libraries} EXPORT rondo)
install(DIRECTORY base/include/ sdk/include/ TYPE INCLUDE)
install(DIRECTORY docs/ TYPE DOC)
include(cmake/notices.cmake)
rondo_install_notices(${CMAKE_INSTALL_DOCDIR}/third-party)
add_custom_target(rondo_installable) # What must be built first, which is less than `all`.
add_dependencies(rondo_installable ${libraries})
if(TARGET rondo)
  install(TARGETS rondo)
  add_dependencies(rondo_installable rondo)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rondo)
install(EXPORT rondo NAMESPACE rondo:: FILE rondo-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/rondo-config.cmake.in package/rondo-config.cmake @ONLY)
write_basic_package_version_file(package/rondo-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/rondo-config.cmake
              ${PROJECT_BINARY_DIR}/package/rondo-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM RONDO_RUNTIME PREPEND -l OUTPUT_VARIABLE static_flags)
list(APPEND static_flags ${CMAKE_THREAD_LIBS_INIT} ${RONDO_TABLE_LIBRARIES} -Wl,--gc-sections)
list(JOIN static_flags " " static_flags)
if(RONDO_SHARED)
  set(pc_libs "-lrondo\nLibs.private: ${static_flags}")
else()
  set(pc_libs "-lrondo ${static_flags}")
endif()
configure_file(cmake/rondo.pc.in package/rondo.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/rondo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  string(TOLOWER ${CPACK_SYSTEM_NAME} CPACK_SYSTEM_NAME)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
