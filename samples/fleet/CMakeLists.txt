add_executable(fleet_device device.c)
set_target_properties(fleet_device PROPERTIES C_STANDARD 11)
target_link_libraries(fleet_device PRIVATE rondo::host)
